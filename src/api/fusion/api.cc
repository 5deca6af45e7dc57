#include "api/fusion/api.h"

#include "api/fusion/run_code.h"
#include "api/native/query.h"
#include "base/log.h"
#include "base/text.h"
#include "http/trace.h"

namespace dsec {
namespace fusion {
namespace {

constexpr std::string_view kRoute = "/run_code";
constexpr std::string_view kKeyed = "/fusion/";
constexpr std::string_view kJson = "application/json";

// Near misses too: they may hold a key, and the other dialects log paths.
bool IsOurs(const http::Request& request) {
  const std::string& path = request.path;
  return path.starts_with(kKeyed) ||
         (path.find(kRoute) != std::string::npos && !path.starts_with("/v1/"));
}

// No error here quotes the URL.
Result<std::string> KeyOf(const http::Request& request, const native::Query& query) {
  std::string_view route = request.path;
  std::string key = query.Text("key");
  if (route.starts_with(kKeyed)) {
    route.remove_prefix(kKeyed.size());
    key = Split(route, '/').front();
    route.remove_prefix(key.size());
  }
  if (route != kRoute || request.method != "POST") {
    return Fail(Code::kNotFound, "POST to /run_code?key=KEY or /fusion/KEY/run_code");
  }
  constexpr std::string_view kBearer = "Bearer ";
  const std::string_view header = request.Header("Authorization");
  if (key.empty() && http::EqualIgnoringCase(header.substr(0, kBearer.size()), kBearer)) {
    key = Trim(header.substr(kBearer.size()));
  }
  if (key.empty()) return Fail(Code::kUnauthenticated, "no API key: add ?key=KEY to the URL");
  return key;
}

http::Trace& TraceCode(const http::Request& request) {
  http::Trace& trace = http::TraceOf(request);
  trace.dialect = "fusion";
  trace.route = kRoute;
  return trace;
}

void LogFault(const http::Request& request, const Error& error) {
  // verl takes the caller's mistakes for wrong answers too, so the operator must see them.
  log::Warning(
      "run_code_failed",
      {{"request_id", request.id}, {"code", Describe(error.code).name}, {"error", error.message}});
}

// Outlives a request whose client has gone.
struct Pending {
  Caller caller;
  RunCode request;
  std::optional<Result<std::string>> reply;
  Condition done;
};

// A platform fault would become a wrong answer, and repeating a call is harmless.
Task<> Attempt(CallService& calls, std::shared_ptr<Pending> pending) {
  constexpr int kTries = 3;
  for (int tries = 1; !pending->reply; ++tries) {
    Result<std::string> reply = co_await Serve(calls, pending->caller, pending->request);
    if (reply || Describe(reply.error().code).fault != Fault::kPlatform || tries == kTries) {
      pending->reply = std::move(reply);
    } else {
      co_await Sleep(0.5 * tries);
    }
  }
  pending->done.NotifyAll();
  co_return Ok();
}

Task<> RunHere(CallService& calls, const ServerSettings& settings, http::Exchange& exchange,
               Caller caller, std::string image) {
  const http::Request& head = exchange.Head();
  const auto pending = std::make_shared<Pending>();
  pending->caller = std::move(caller);
  native::RequestBody bytes(exchange);
  const native::JsonBody body{bytes, head.content_length, settings};
  DSEC_CO_LET(pending->request, co_await ReadRunCode(body));
  pending->request.program.image = std::move(image);
  const auto alive = std::make_shared<http::Exchange*>(&exchange);
  const Wanted wanted = [weak = std::weak_ptr(alive)] {
    const auto held = weak.lock();
    return held && !(*held)->ClientGone();
  };
  pending->request.program.wanted = pending->request.run.wanted = wanted;
  exchange.GetLoop().Start("run code", Attempt(calls, pending));

  // A client's timeout counts silence, so spaces before the JSON keep it waiting in a long queue.
  constexpr double kLongestSilence = 5;
  bool begun = false;
  while (!pending->reply) {
    const bool done = co_await pending->done.Wait(kLongestSilence);
    if (done) break;
    if (!std::exchange(begun, true)) exchange.Stream(kJson);
    DSEC_CO_TRY(co_await exchange.Write(" "));
  }
  Result<std::string>& reply = *pending->reply;
  if (!reply && !begun && Describe(reply.error().code).fault != Fault::kWorkload) {
    co_return Fail(reply.error());
  }
  if (!reply) {
    LogFault(head, reply.error());
    http::NoteError(head, reply.error());
  }
  http::Response response{200, kJson, reply ? std::move(*reply) : Unserved(reply.error(), head.id)};
  if (begun) co_return co_await exchange.Write(response.body);
  co_return co_await exchange.Send(std::move(response));
}

std::string TargetWithoutKey(const native::Query& query) {
  std::string target = std::string(kRoute) + "?image=";
  for (const char byte : query.Text("image")) target += "%" + Hex(std::string_view(&byte, 1));
  return target;
}

using CodeServer = std::function<Task<>(http::Exchange&, Caller, const native::Query&)>;

class FusionApi : public http::Handler {
 public:
  FusionApi(CodeServer serve, Authenticator authenticate, http::Handler& rest)
      : serve_(std::move(serve)), authenticate_(std::move(authenticate)), rest_(rest) {}

  Task<> Handle(http::Exchange& exchange) override {
    return IsOurs(exchange.Head()) ? RunCodeFor(exchange) : rest_.Handle(exchange);
  }

  // 504 is the one status on which verl tries again.
  http::Response Refuse(const http::Request& request, const Error& error) override {
    if (!IsOurs(request)) return rest_.Refuse(request, error);
    TraceCode(request);
    LogFault(request, error);
    const CodeInfo& info = Describe(error.code);
    return {info.fault == Fault::kPlatform ? 504 : info.http_status, kJson,
            Unserved(error, request.id)};
  }

  bool IsUrgent(const http::Request& request) const override {
    return !IsOurs(request) && rest_.IsUrgent(request);
  }
  bool Relieves(const http::Request& request) const override {
    return !IsOurs(request) && rest_.Relieves(request);
  }

 private:
  Task<> RunCodeFor(http::Exchange& exchange) {
    const http::Request& head = exchange.Head();
    const auto query = native::Query::Parse(head.query, "key image");
    if (!query) co_return Fail(Code::kInvalidArgument, "the URL takes only key=KEY and image=NAME");
    DSEC_CO_LET(std::string key, KeyOf(head, *query));
    DSEC_CO_LET(Caller caller, co_await authenticate_(head, std::move(key)));
    TraceCode(head).project = caller.project;
    if (caller.role < Role::kUser)
      co_return Fail(Code::kPermissionDenied, "a viewer cannot run code");
    if (!caller.worker.empty())
      co_return Fail(Code::kUnauthenticated, "a worker's key cannot run code");
    caller.request_id = head.id;
    co_return co_await serve_(exchange, std::move(caller), *query);
  }

  CodeServer serve_;
  Authenticator authenticate_;
  http::Handler& rest_;
};

}  // namespace
}  // namespace fusion

std::unique_ptr<http::Handler> MakeFusionApi(CallService& calls, Authenticator authenticate,
                                             ServerSettings settings, http::Handler& rest) {
  const auto serve = [&calls, settings = std::move(settings)](
                         http::Exchange& exchange, Caller caller, const native::Query& query) {
    return fusion::RunHere(calls, settings, exchange, std::move(caller), query.Text("image"));
  };
  return std::make_unique<fusion::FusionApi>(serve, std::move(authenticate), rest);
}

std::unique_ptr<http::Handler> MakeFusionApi(FusionRelay relay, Authenticator authenticate,
                                             http::Handler& rest) {
  const auto serve = [relay = std::move(relay)](http::Exchange& exchange, Caller caller,
                                                const native::Query& query) {
    return relay(exchange, std::move(caller), fusion::TargetWithoutKey(query));
  };
  return std::make_unique<fusion::FusionApi>(serve, std::move(authenticate), rest);
}

}  // namespace dsec
