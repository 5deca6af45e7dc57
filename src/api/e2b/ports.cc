#include "api/e2b/ports.h"

#include <fmt/format.h>

#include "api/e2b/control.h"
#include "api/e2b/errors.h"
#include "api/e2b/interpreter/interpreter.h"
#include "base/text.h"
#include "http/proxy.h"

namespace dsec::e2b {
namespace {

// False for one who has no token, and needs none.
Result<bool> CheckAccess(const http::Request& request, const Tokens& tokens,
                         const SandboxInfo& info, int port) {
  if (IsSameToken(request.Header("X-Access-Token"), tokens.Access(info.id, info.project)) ||
      IsSameToken(request.Header("E2B-Traffic-Access-Token"), tokens.Traffic(info.id))) {
    return true;
  }
  // The interpreter runs any code, so it is never public.
  if (info.labels.contains(label::kPublic) && port != kInterpreterPort) return false;
  return Fail(port == kInterpreterPort ? Code::kUnauthenticated : Code::kPermissionDenied,
              "the port is private: send the sandbox's token as E2B-Traffic-Access-Token");
}

// The workload gets none of what opens the platform.
bool IsCredential(std::string_view name) {
  const std::string lower = Lowercase(name);
  return lower == "x-api-key" || lower == "x-access-token" || lower.starts_with("e2b-");
}

Task<> CheckAlive(SandboxService& sandboxes, SandboxRef box) {
  DSEC_CO_LET(const SandboxInfo info, co_await sandboxes.Get(std::move(box)));
  if (info.state > SandboxState::kPaused) co_return NotRunning(info.id);
  co_return Ok();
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

Result<std::shared_ptr<void>> Strangers::Admit(const std::string& sandbox) {
  if (count_ >= most_ || 2 * counts_[sandbox] >= most_) {
    return Fail(
        Code::kOverloaded,
        "too many requests to public ports are under way; a quarter of server.max_requests may be");
  }
  ++count_;
  ++counts_[sandbox];
  return std::shared_ptr<void>(this, [sandbox](Strangers* strangers) {
    --strangers->count_;
    if (--strangers->counts_[sandbox] == 0) strangers->counts_.erase(sandbox);
  });
}

Task<> ServePort(http::Exchange& exchange, const Parts& parts, Strangers& strangers, SandboxRef box,
                 int port) {
  const http::Request& request = exchange.Head();
  DSEC_CO_LET(const SandboxInfo info, co_await parts.sandboxes.Get(box));
  DSEC_CO_LET(const bool known, CheckAccess(request, parts.tokens, info, port));
  DSEC_CO_LET(const auto counted, known ? nullptr : strangers.Admit(info.id));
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
  http::Request shown = request;
  std::erase_if(shown.headers, [](const auto& header) {
    return header.second.starts_with("Bearer dsec_") || header.second.starts_with("Bearer e2b_");
  });
  http::AddHeaders(hop.head, shown, IsCredential);
  hop.confirm = [&] { return CheckAlive(parts.sandboxes, box); };
  hop.blame = [&](const Error& error) -> Error {
    if (parts.node.ProjectOf(box.id).empty()) return NotRunning(box.id).value();
    return {Code::kNotReady,
            fmt::format("the server on port {} gave no whole answer: {}", port, error.message)};
  };
  co_return co_await http::Forward(exchange, std::move(hop));
}

}  // namespace dsec::e2b
