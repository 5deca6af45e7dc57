#include "api/console/front.h"

#include "api/console/confinement.h"
#include "api/console/site.h"
#include "api/e2b/address.h"
#include "http/trace.h"

namespace dsec::console {
namespace {

class Front : public http::Handler {
 public:
  Front(bool needs_tls, http::Handler& rest) : needs_tls_(needs_tls), rest_(rest) {}

  Task<> Handle(http::Exchange& exchange) override {
    using enum e2b::Address::Kind;
    const e2b::Address address = e2b::AddressOf(exchange.Head());
    if (address.kind == kPort && address.by_host) return rest_.Handle(exchange);
    if (address.kind == kOther && Site::Has(exchange.Head().path)) return ServeSite(exchange);
    return ServeConfined(exchange);
  }

  http::Response Refuse(const http::Request& request, const Error& error) override {
    http::Response response = rest_.Refuse(request, error);
    Confine(response.headers);
    return response;
  }

  bool IsUrgent(const http::Request& request) const override { return rest_.IsUrgent(request); }
  bool Relieves(const http::Request& request) const override { return rest_.Relieves(request); }

 private:
  Task<> ServeSite(http::Exchange& exchange) {
    http::Trace& trace = http::TraceOf(exchange.Head());
    trace.dialect = "native";
    trace.route = exchange.Head().path == "/" ? "/" : "/console/{file}";
    // The page would send a key in the clear before the server could refuse it.
    if (needs_tls_ && exchange.Head().security == http::Security::kPlain) {
      co_return Fail(Code::kInvalidArgument,
                     "this server gives its console only over TLS: use its https:// URL");
    }
    DSEC_CO_LET(http::Response response, site_.Answer(exchange.Head()));
    co_return co_await exchange.Send(std::move(response));
  }

  Task<> ServeConfined(http::Exchange& exchange) {
    Confined confined(exchange);
    co_return co_await rest_.Handle(confined);
  }

  bool needs_tls_;
  http::Handler& rest_;
  Site site_;
};

}  // namespace

std::unique_ptr<http::Handler> MakeFront(const ServerSettings& settings, http::Handler& rest) {
  return std::make_unique<Front>(!settings.tls_cert.empty(), rest);
}

}  // namespace dsec::console
