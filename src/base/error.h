#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace dsec {

// Who must act on an error. What a workload merely does (exit, time out) is a result, not an error.
enum class Fault : uint8_t { kCaller, kWorkload, kPlatform };

// The names in error.cc are what users and stored records rely on; the numbers are private.
enum class Code : uint8_t {
  kInvalidArgument,
  kUnauthenticated,
  kNotFound,
  kAlreadyExists,
  kPermissionDenied,
  kConflict,
  kLimitExceeded,
  kQuotaExceeded,
  kRateLimited,
  kUnsupported,
  kInvalidImage,
  kBuildFailed,
  kSandboxStopped,
  kProcessEnded,
  kNoShell,
  kStillRunning,
  kDiskFull,
  kNotReady,
  kSandboxBroken,
  kOverloaded,
  kUnavailable,
  kSandboxLost,
  kStalled,
  kLayerUnavailable,
  kNetworkUnavailable,
  kNodeExhausted,
  kResultExpired,
  kOutcomeUnknown,
  kHostUnsupported,
  kInternal,
};

struct CodeInfo {
  Code code;
  std::string_view name;
  Fault fault;
  bool retryable;
  int http_status;
};

const CodeInfo& Describe(Code code);
std::span<const CodeInfo> AllCodes();
std::optional<Code> CodeNamed(std::string_view name);
std::string_view NameOf(Fault fault);

struct Error {
  Code code = Code::kInternal;
  std::string message;
  int system_error = 0;  // The errno behind it, if there was one.
};

}  // namespace dsec
