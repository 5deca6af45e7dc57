#include "base/error.h"

#include <algorithm>
#include <array>

namespace dsec {
namespace {

constexpr std::array kCodes = std::to_array<CodeInfo>({
    {Code::kInvalidArgument, "invalid_argument", Fault::kCaller, false, 400},
    {Code::kUnauthenticated, "unauthenticated", Fault::kCaller, false, 401},
    {Code::kNotFound, "not_found", Fault::kCaller, false, 404},
    {Code::kAlreadyExists, "already_exists", Fault::kCaller, false, 409},
    {Code::kPermissionDenied, "permission_denied", Fault::kCaller, false, 403},
    {Code::kConflict, "conflict", Fault::kCaller, false, 409},
    {Code::kLimitExceeded, "limit_exceeded", Fault::kCaller, false, 413},
    {Code::kQuotaExceeded, "quota_exceeded", Fault::kCaller, false, 429},
    {Code::kRateLimited, "rate_limited", Fault::kCaller, true, 429},
    {Code::kUnsupported, "unsupported", Fault::kCaller, false, 400},
    {Code::kInvalidImage, "invalid_image", Fault::kCaller, false, 422},
    {Code::kBuildFailed, "build_failed", Fault::kCaller, false, 422},
    {Code::kSandboxStopped, "sandbox_stopped", Fault::kCaller, false, 410},
    {Code::kProcessEnded, "process_ended", Fault::kCaller, false, 409},
    {Code::kNoShell, "no_shell", Fault::kCaller, false, 422},
    {Code::kStillRunning, "still_running", Fault::kCaller, false, 409},
    {Code::kDiskFull, "disk_full", Fault::kWorkload, false, 422},
    {Code::kNotReady, "not_ready", Fault::kWorkload, false, 422},
    {Code::kSandboxBroken, "sandbox_broken", Fault::kWorkload, false, 422},
    {Code::kOverloaded, "overloaded", Fault::kPlatform, true, 503},
    {Code::kUnavailable, "unavailable", Fault::kPlatform, true, 503},
    {Code::kSandboxLost, "sandbox_lost", Fault::kPlatform, false, 500},
    {Code::kStalled, "stalled", Fault::kPlatform, false, 500},
    {Code::kLayerUnavailable, "layer_unavailable", Fault::kPlatform, false, 500},
    {Code::kNetworkUnavailable, "network_unavailable", Fault::kPlatform, false, 500},
    {Code::kNodeExhausted, "node_exhausted", Fault::kPlatform, false, 500},
    {Code::kResultExpired, "result_expired", Fault::kPlatform, false, 500},
    {Code::kOutcomeUnknown, "outcome_unknown", Fault::kPlatform, false, 500},
    {Code::kHostUnsupported, "host_unsupported", Fault::kPlatform, false, 501},
    {Code::kInternal, "internal", Fault::kPlatform, false, 500},
});

static_assert(std::ranges::is_sorted(kCodes, {}, &CodeInfo::code) &&
                  kCodes.size() == static_cast<size_t>(Code::kInternal) + 1,
              "one row per code, in the order of the enum");

}  // namespace

const CodeInfo& Describe(Code code) { return kCodes.at(static_cast<size_t>(code)); }

std::span<const CodeInfo> AllCodes() { return kCodes; }

std::optional<Code> CodeNamed(std::string_view name) {
  const auto* found = std::ranges::find(kCodes, name, &CodeInfo::name);
  if (found == kCodes.end()) return std::nullopt;
  return found->code;
}

std::string_view NameOf(Fault fault) {
  if (fault == Fault::kCaller) return "caller";
  return fault == Fault::kWorkload ? "workload" : "platform";
}

}  // namespace dsec
