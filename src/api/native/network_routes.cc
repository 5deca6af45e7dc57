#include <array>

#include "api/native/fields.h"
#include "api/native/routes.h"
#include "base/text.h"

namespace dsec::native {
namespace {

Task<> SetNetwork(Call& call, const Services& services) {
  DSEC_CO_LET(const boost::json::object object, co_await ReadObject(call.Body()));
  std::vector<std::string> rules;
  DSEC_CO_TRY(Fields(object).Required("network", rules).Finish());
  DSEC_CO_LET(const auto sandbox, co_await services.sandboxes.SetNetwork(call.Box(), rules));
  co_return co_await call.Reply(Encode(sandbox));
}

Task<> ListSecurityEvents(Call& call, const Services& services) {
  DSEC_CO_LET(const SecurityEvents events, co_await services.sandboxes.Events(call.Box()));
  co_return co_await call.Reply(EncodeList("events", events));
}

Task<> OpenPort(Call& call, const Services& services) {
  const int64_t port = std::clamp<int64_t>(ParseInt(call.Name()).value_or(0), 0, INT32_MAX);
  DSEC_CO_LET(PortStream inner,
              co_await services.sandboxes.OpenPort(call.Box(), static_cast<int>(port)));
  http::Channel far(std::move(inner.socket));
  co_return co_await call.GetExchange().Tunnel("tcp", far, {});
}

constexpr auto kNetworkRoutes = std::to_array<Route>({
    {"PUT", "/v1/sandboxes/{id}/network", SetNetwork},
    {"GET", "/v1/sandboxes/{id}/events", ListSecurityEvents},
    {"GET", "/v1/sandboxes/{id}/ports/{port}", OpenPort},
});

}  // namespace

std::span<const Route> NetworkRoutes() { return kNetworkRoutes; }

}  // namespace dsec::native
