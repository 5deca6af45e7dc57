#include "api/e2b/ports.h"

#include <fmt/format.h>

#include "api/e2b/control.h"
#include "api/e2b/errors.h"
#include "api/e2b/interpreter/interpreter.h"
#include "base/text.h"
#include "http/proxy.h"

namespace dsec::e2b {
namespace {

Result<> CheckAccess(const http::Request& request, const Tokens& tokens, const SandboxInfo& info,
                     int port) {
  if (IsSameToken(request.Header("X-Access-Token"), tokens.Access(info.id))) return {};
  // The interpreter runs any code, so it is never public. Its clients send one token or the other.
  const bool is_public = info.labels.contains(label::kPublic) && port != kInterpreterPort;
  if (is_public || IsSameToken(request.Header("E2B-Traffic-Access-Token"), tokens.Traffic(info.id)))
    return {};
  return Fail(port == kInterpreterPort ? Code::kUnauthenticated : Code::kPermissionDenied,
              "the port is private: send the sandbox's token as E2B-Traffic-Access-Token");
}

// The workload gets none of what opens the platform.
bool IsCredential(std::string_view name) {
  const std::string lower = Lowercase(name);
  return lower == "x-api-key" || lower == "x-access-token" || lower.starts_with("e2b-");
}

std::string HostFor(const http::Request& request, const SandboxInfo& info, int port) {
  constexpr std::string_view kPortMark = "${PORT}";
  std::string host = LabelOf(info, label::kMaskHost);
  // A label may also have been set natively, to anything.
  if (host.empty() || host.find_first_of("\r\n") != std::string::npos)
    return std::string(request.Header("Host"));
  if (const size_t at = host.find(kPortMark); at != std::string::npos)
    host.replace(at, kPortMark.size(), std::to_string(port));
  return host;
}

}  // namespace

Task<> ServePort(http::Exchange& exchange, const Parts& parts, SandboxRef box, int port) {
  const http::Request& request = exchange.Head();
  DSEC_CO_LET(const SandboxInfo info, co_await parts.sandboxes.Get(box));
  DSEC_CO_TRY(CheckAccess(request, parts.tokens, info, port));
  DSEC_CO_TRY(co_await Awaken(parts.sandboxes, box));
  Task<PortStream> opening = port == kInterpreterPort ? OpenInterpreter(parts.sandboxes, box)
                                                      : parts.sandboxes.OpenPort(box, port);
  Result<PortStream> stream = co_await std::move(opening);
  if (!stream && stream.error().code == Code::kNotReady)
    co_return Fail("the port is not open", stream.error());
  if (!stream) co_return Fail(stream.error());

  const http::Origin origin{HostFor(request, info, port)};
  http::Trip trip(std::make_shared<http::Origin>(origin), std::move(stream->socket));
  http::Hop hop{
      .trip = trip, .head = trip.Begin(request.method, http::TargetOf(request)), .patience = {1}};
  http::AddHeaders(hop.head, request, IsCredential);
  hop.blame = [&](const Error& error) -> Error {
    if (parts.node.ProjectOf(box.id).empty()) return NotRunning(box.id).value();
    return {Code::kNotReady,
            fmt::format("the server on port {} gave no whole answer: {}", port, error.message)};
  };
  co_return co_await http::Forward(exchange, std::move(hop));
}

}  // namespace dsec::e2b
