#include "api/native/api.h"

#include <algorithm>

#include "api/native/routes.h"
#include "base/text.h"
#include "base/version.h"
#include "http/router.h"
#include "http/trace.h"

namespace dsec {
namespace native {
namespace {

constexpr std::string_view kHealthPath = "/healthz";
constexpr std::string_view kDocumentPath = "/v1/openapi.json";

bool Gets(const http::Request& request, std::string_view path) {
  return request.path == path && (request.method == "GET" || request.method == "HEAD");
}

void Claim(const http::Request& request) {
  http::Trace& trace = http::TraceOf(request);
  trace.dialect = "native";
  trace.path_is_public = true;
}

Result<std::string> BearerKey(const http::Request& request) {
  constexpr std::string_view kScheme = "Bearer ";
  const std::string_view header = request.Header("Authorization");
  if (!http::EqualIgnoringCase(header.substr(0, kScheme.size()), kScheme)) {
    return Fail(Code::kUnauthenticated,
                "no API key: send \"Authorization: Bearer KEY\"; the server's first key is in "
                "admin.key in its data directory");
  }
  return std::string(Trim(header.substr(kScheme.size())));
}

class NativeApi : public http::Handler {
 public:
  NativeApi(RouteServer serve, const Administration& administration, Authenticator authenticate,
            ServerSettings settings)
      : serve_(std::move(serve)),
        administration_(administration),
        authenticate_(std::move(authenticate)),
        settings_(std::move(settings)) {
    for (const Route& route : routes_) router_.Add(route.method, route.pattern);
  }

  Task<> Handle(http::Exchange& exchange) override {
    Claim(exchange.Head());
    return Dispatch(exchange);
  }

  http::Response Refuse(const http::Request& request, const Error& error) override {
    Claim(request);
    http::Response response{Describe(error.code).http_status, kJsonType,
                            JsonObject().Add("error", Encode(error, request.id)).Finish().text};
    if (response.status == 401) response.headers.emplace_back("WWW-Authenticate", "Bearer");
    if (Describe(error.code).retryable) response.headers.emplace_back("Retry-After", "1");
    return response;
  }

  bool IsUrgent(const http::Request& request) const override { return Gets(request, kHealthPath); }

  // Stopping, pausing or resuming, signalling a process and closing a shell. A lease must not lapse
  // in a queue.
  bool Relieves(const http::Request& request) const override {
    constexpr std::string_view kSandboxes = "/v1/sandboxes/";
    const std::string_view path = request.path;
    if (path.starts_with("/v1/jobs/")) return request.method != "GET";
    if (!path.starts_with(kSandboxes)) return false;
    if (request.method != "DELETE") {
      return request.method == "POST" &&
             (path.ends_with("/signal") || path.ends_with("/pause") || path.ends_with("/resume"));
    }
    const auto parts = Split(path.substr(kSandboxes.size()), '/');
    return parts.size() == 1 || parts[1] == "shells";
  }

 private:
  Task<> Dispatch(http::Exchange& exchange) {
    if (Gets(exchange.Head(), kHealthPath)) {
      http::TraceOf(exchange.Head()).route = kHealthPath;
      const Json health = JsonObject().Add("status", "ok").Add("version", Version()).Finish();
      return exchange.Send({200, kJsonType, health.text});
    }
    if (Gets(exchange.Head(), kDocumentPath)) {
      http::TraceOf(exchange.Head()).route = kDocumentPath;
      return exchange.Send({200, kJsonType, std::string(OpenApiDocument())});
    }
    return ServeWithKey(exchange);
  }

  Task<> ServeWithKey(http::Exchange& exchange) {
    const http::Request& request = exchange.Head();
    DSEC_CO_LET(const std::string key, BearerKey(request));
    DSEC_CO_LET(Caller caller, co_await authenticate_(request, key));
    caller.request_id = request.id;
    http::Trace& trace = http::TraceOf(request);
    trace.project = caller.project;
    DSEC_CO_LET(http::Router::Match match, router_.Find(request.method, request.path));
    const Route& route = routes_[match.route];
    trace.route = route.pattern;
    if (route.pattern.starts_with("/v1/sandboxes/{id}")) trace.sandbox = match.arguments.front();
    DSEC_CO_TRY(CheckRights(caller, route));
    DSEC_CO_LET(Query query, Query::Parse(request.query, route.parameters));
    Call call(exchange, settings_, std::move(caller), std::move(match.arguments), std::move(query));
    if (route.administer == nullptr) co_return co_await serve_(route, call);
    // A body can be held back until after its key has expired, or has been replaced.
    DSEC_CO_TRY(co_await call.Preload());
    DSEC_CO_TRY(co_await authenticate_(request, key));
    co_return co_await route.administer(call, administration_);
  }

  RouteServer serve_;
  const Administration& administration_;
  Authenticator authenticate_;
  ServerSettings settings_;
  std::vector<Route> routes_ = AllRoutes();
  http::Router router_;
};

}  // namespace

std::vector<Route> AllRoutes() {
  std::vector<Route> all;
  for (const auto routes : {SandboxRoutes(), JobRoutes(), UsageRoutes(), ProcessRoutes(),
                            FileRoutes(), ImageRoutes(), CallRoutes(), NetworkRoutes(),
                            VerifyRoutes(), DesktopRoutes(), AdminRoutes(), ActivityRoutes()}) {
    all.insert(all.end(), routes.begin(), routes.end());
  }
  return all;
}

}  // namespace native

std::unique_ptr<http::Handler> MakeNativeApi(native::RouteServer serve,
                                             const native::Administration& administration,
                                             Authenticator authenticate, ServerSettings settings) {
  return std::make_unique<native::NativeApi>(std::move(serve), administration,
                                             std::move(authenticate), std::move(settings));
}

std::unique_ptr<http::Handler> MakeNativeApi(native::Services services, Authenticator authenticate,
                                             ServerSettings settings) {
  const auto serve = [services](const native::Route& route, native::Call& call) {
    return route.serve(call, services);
  };
  return MakeNativeApi(serve, services.administration, std::move(authenticate),
                       std::move(settings));
}

http::Options HttpOptions(const ServerSettings& settings) {
  return {.listen = settings.listen,
          .idle_timeout = settings.idle_timeout,
          // A short idle timeout is meant for unused connections, not for slow transfers.
          .stall_timeout = std::max(settings.idle_timeout, http::Options().stall_timeout),
          .max_requests = settings.max_requests,
          .max_queued = settings.max_queued,
          .queue_timeout = settings.queue_timeout};
}

}  // namespace dsec
