#include "api/e2b/errors.h"

#include <fmt/format.h>

#include "api/e2b/address.h"
#include "api/e2b/routes.h"
#include "api/native/call.h"

namespace dsec::e2b {
namespace {

struct Wording {
  std::string_view rpc_code;
  int rpc_status;
};

Wording RpcWording(const Error& error) {
  switch (error.code) {
    case Code::kStillRunning:
      return {"deadline_exceeded", 504};
    case Code::kUnauthenticated:
      return {"unauthenticated", 401};
    case Code::kNotFound:
    case Code::kProcessEnded:
      return {"not_found", 404};
    case Code::kAlreadyExists:
      return {"already_exists", 409};
    case Code::kPermissionDenied:
      return {"permission_denied", 403};
    case Code::kUnsupported:
      return {"unimplemented", 501};
    case Code::kSandboxStopped:
    case Code::kSandboxLost:
      return {"unavailable", 502};
    default:
      break;
  }
  const CodeInfo& info = Describe(error.code);
  if (info.retryable) return {"unavailable", 503};
  if (info.fault == Fault::kCaller) return {"invalid_argument", 400};
  return info.fault == Fault::kWorkload ? Wording{"failed_precondition", 400}
                                        : Wording{"internal", 500};
}

int StatusFor(const Error& error, Address::Kind kind) {
  const bool inside = kind == Address::Kind::kEnvd || kind == Address::Kind::kPort;
  if (error.code == Code::kSandboxStopped) return inside ? 502 : 404;
  if (inside && (error.code == Code::kSandboxLost || error.code == Code::kNotReady)) return 502;
  if (error.code == Code::kDiskFull) return 507;
  return Describe(error.code).http_status;
}

std::string MessageFor(const http::Request& request, const Error& error) {
  const CodeInfo& info = Describe(error.code);
  // The clients look for these words.
  const bool ended = error.code == Code::kSandboxStopped || error.code == Code::kSandboxLost;
  return fmt::format("{}{} ({}, {} fault, request {})",
                     ended ? "the sandbox was not found running: " : "", error.message, info.name,
                     NameOf(info.fault), request.id);
}

}  // namespace

Json RpcError(const http::Request& request, const Error& error) {
  return JsonObject()
      .Add("code", RpcWording(error).rpc_code)
      .Add("message", MessageFor(request, error))
      .Finish();
}

http::Response Refusal(const http::Request& request, const Error& error) {
  const Address address = AddressOf(request);
  const Address::Kind kind = address.kind;
  NoteAddress(request, address);
  if (kind == Address::Kind::kEnvd && request.path.find('.') != std::string::npos) {
    return {RpcWording(error).rpc_status, native::kJsonType, RpcError(request, error).text};
  }
  const int status = StatusFor(error, kind);
  const Json body =
      JsonObject().Add("code", status).Add("message", MessageFor(request, error)).Finish();
  http::Response response{status, native::kJsonType, body.text};
  const bool retryable = Describe(error.code).retryable;
  response.headers.emplace_back("Should-Retry", retryable ? "true" : "false");
  if (retryable) response.headers.emplace_back("Retry-After", "1");
  return response;
}

Failure NotRunning(std::string_view id) {
  return Fail(Code::kSandboxStopped, fmt::format("{:.64} has ended, is paused, or never was", id));
}

Failure PastDeadline() {
  return Fail(Code::kStillRunning, "the command was killed at its timeout");
}

}  // namespace dsec::e2b
