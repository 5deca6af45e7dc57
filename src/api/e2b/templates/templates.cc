#include "api/e2b/templates/templates.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "api/e2b/templates/call.h"
#include "base/text.h"
#include "http/router.h"

namespace dsec::e2b {
namespace templates {
namespace {

class Service : public Templates {
 public:
  explicit Service(Parts parts) : workshop_(std::move(parts)) {
    for (const auto routes : {CatalogRoutes(), BuildRoutes(), SnapshotRoutes()}) {
      routes_.insert(routes_.end(), routes.begin(), routes.end());
    }
    for (const Route& route : routes_) router_.Add(route.method, route.pattern);
  }

  Result<> Clear() const { return workshop_.scratch.Clear(); }

  Task<> Serve(http::Exchange& exchange, Caller caller) override {
    const http::Request& request = exchange.Head();
    Result<http::Router::Match> match = router_.Find(request.method, request.path);
    if (!match && match.error().code == Code::kNotFound) {
      // To the clients, 404 would say that the template is missing.
      co_return Fail(Code::kUnsupported,
                     fmt::format("{} {:.200} is not supported", request.method, request.path));
    }
    if (!match) co_return Fail(match.error());
    if (!std::exchange(sweeping_, true)) workshop_.parts.loop.Start("sweep builds", Sweep());
    DSEC_CO_LET(http::Pairs query, http::ParseQuery(request.query));
    Call call{workshop_, exchange, std::move(caller), std::move(match->arguments),
              std::move(query)};
    co_return co_await routes_[match->route].serve(call);
  }

  Task<> TakeUpload(http::Exchange& exchange) override {
    const http::Request& request = exchange.Head();
    if (request.method != "PUT") co_return Fail(Code::kUnsupported, "an upload takes PUT");
    native::RequestBody body(exchange);
    const std::string token = request.path.substr(request.path.rfind('/') + 1);
    DSEC_CO_TRY(co_await workshop_.uploads.Take(token, body));
    http::Response done;
    co_return co_await exchange.Send(std::move(done));
  }

  Task<Template> Resolve(Caller caller, std::string id) override {
    DSEC_CO_LET(Entry entry, co_await FindTemplate(workshop_, std::move(caller), std::move(id)));
    Record& record = entry.record;
    Template found{std::move(entry.image.name), record.cpus, record.memory_mb};
    if (!record.start.empty()) found.start = std::move(record.start);
    if (!record.ready.empty()) found.ready = std::move(record.ready);
    co_return found;
  }

 private:
  Task<> Sweep() {
    while (true) {
      co_await Sleep(60);
      workshop_.builds.Sweep();
    }
  }

  Workshop workshop_;
  std::vector<Route> routes_;
  http::Router router_;
  bool sweeping_ = false;
};

}  // namespace
}  // namespace templates

Result<std::unique_ptr<Templates>> Templates::Open(Parts parts) {
  auto service = std::make_unique<templates::Service>(std::move(parts));
  DSEC_TRY(service->Clear());
  return service;
}

bool Templates::Serves(const http::Request& request) {
  constexpr auto kRoots = std::to_array<std::string_view>(
      {"/templates", "/v2/templates", "/v3/templates", "/snapshots"});
  const std::string_view path = request.path;
  return (path.starts_with("/sandboxes/") && path.ends_with("/snapshots")) ||
         std::ranges::any_of(kRoots, [&](auto root) { return IsWithin(path, root); });
}

}  // namespace dsec::e2b
