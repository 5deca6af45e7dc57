#include "api/gateway/e2b_front.h"

#include <fmt/format.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "api/e2b/address.h"
#include "api/e2b/api.h"
#include "api/e2b/errors.h"
#include "api/e2b/interpreter/interpreter.h"
#include "api/e2b/listing.h"
#include "api/e2b/passing.h"
#include "api/e2b/plan.h"
#include "api/e2b/ports.h"
#include "api/e2b/routes.h"
#include "api/gateway/inquiry.h"
#include "api/gateway/relay.h"
#include "http/trace.h"

namespace dsec::gateway {
namespace {

namespace json = boost::json;
using Kind = e2b::Address::Kind;

class E2bFront : public http::Handler {
 public:
  E2bFront(Gateway& gateway, Authenticator authenticate, ServerSettings settings,
           http::Handler& rest)
      : gateway_(gateway),
        fleet_(gateway.GetAdministration().fleet),
        authenticate_(std::move(authenticate)),
        settings_(std::move(settings)),
        rest_(rest) {}

  Task<> Handle(http::Exchange& exchange) override {
    return IsOurs(exchange.Head()) ? Serve(exchange) : rest_.Handle(exchange);
  }
  http::Response Refuse(const http::Request& request, const Error& error) override {
    return IsOurs(request) ? e2b::Refusal(request, error) : rest_.Refuse(request, error);
  }
  bool IsUrgent(const http::Request& request) const override {
    return rest_.IsUrgent(request) && !IsOurs(request);
  }
  bool Relieves(const http::Request& request) const override {
    return IsOurs(request) ? e2b::Relieves(request) : rest_.Relieves(request);
  }

 private:
  static bool IsOurs(const http::Request& request) {
    return e2b::AddressOf(request).kind != Kind::kOther;
  }

  Task<> Serve(http::Exchange& exchange) {
    const http::Request& request = exchange.Head();
    DSEC_CO_TRY(e2b::CheckTokensEncrypted(settings_, request));
    const e2b::Address address = e2b::AddressOf(request);
    e2b::NoteAddress(request, address);
    if (address.kind == Kind::kControl) co_return co_await ServeControl(exchange);
    // Only the node can check a token, so here all who ask for a port are strangers.
    const bool is_public = address.kind == Kind::kPort && address.port != e2b::kInterpreterPort;
    DSEC_CO_LET(const auto counted, is_public ? strangers_.Admit(address.sandbox) : nullptr);
    std::string id = address.kind == Kind::kUpload ? address.node : address.sandbox;
    if (id.empty()) {
      DSEC_CO_LET(id, co_await FindSigner(request));
    }
    co_return co_await Pass(exchange, id, nullptr, TargetOf(request));
  }

  Task<> ServeControl(http::Exchange& exchange) {
    const http::Request& request = exchange.Head();
    DSEC_CO_LET(const Caller caller, co_await e2b::Authorise(authenticate_, request));
    if (e2b::IsCreate(request)) co_return co_await Create(exchange, caller);
    if (e2b::IsListing(request)) co_return co_await List(exchange, caller);
    std::string id = e2b::SandboxInPath(request);
    if (id.empty()) {
      // A build is known only to the node that runs it.
      DSEC_CO_TRY(co_await fleet_.LookForNewcomers());
      id = fleet_.GetDirectory().Current()->OwnerOf(caller.project);
      if (id.empty()) co_return Fail(Code::kUnavailable, "the cluster has no node");
    }
    co_return co_await Pass(exchange, id, &caller, TargetOf(request));
  }

  // `id` is a sandbox's or a node's.
  Task<> Pass(http::Exchange& exchange, std::string id, const Caller* caller, std::string target,
              const std::string* body = nullptr) {
    const std::string node = id.substr(0, kNodeNameSize);
    DSEC_CO_LET(const std::shared_ptr<cluster::Peer> peer, co_await fleet_.Seek(node));
    if (!peer) co_return e2b::NotRunning(id);
    http::TraceOf(exchange.Head()).node = node;
    if (peer->GetMember().lost && exchange.Head().method == "DELETE") co_return e2b::NotRunning(id);
    if (peer->GetMember().lost) co_return Fail(Code::kSandboxLost, cluster::LossOf(node));
    DSEC_CO_LET(const http::Client::Loan trip, co_await peer->Connect());
    std::string head = trip->Begin(exchange.Head().method, std::string(e2b::kPassedPath) + target);
    head += e2b::PassedHeaders(exchange.Head(), caller);
    co_return co_await RelayWithHead(exchange, *peer, *trip, std::move(head), body);
  }

  // Any node can say what the template is. The host then answers, with its own tokens.
  Task<> Create(http::Exchange& exchange, const Caller& caller) {
    const http::Request& request = exchange.Head();
    Inquiry inquiry{caller, "POST", std::string(e2b::kPlanPath) + request.path};
    native::Call call(exchange, settings_, caller, {}, native::Query::Parse("", "").value());
    DSEC_CO_LET(inquiry.body, co_await native::ReadJsonText(call.Body()));
    DSEC_CO_LET(const json::object plan, co_await AskAny(inquiry));
    DSEC_CO_LET(SandboxSpec spec, native::ConvertSandboxSpec(plan.at("spec").as_object()));
    spec.op_id = e2b::OpIdOf(request);
    const std::string text = json::serialize(plan.at("spec"));
    DSEC_CO_LET(const std::string sandbox, co_await gateway_.Place(exchange, caller, spec, text));
    const std::string id(json::parse(sandbox).at("id").as_string());
    const std::string nothing;
    co_return co_await Pass(exchange, id, &caller, fmt::format("/sandboxes/{}/created", id),
                            &nothing);
  }

  Task<json::object> AskAny(const Inquiry& inquiry) {
    DSEC_CO_LET(Gateway::Booking booking, co_await gateway_.Book(std::nullopt));
    co_return co_await Inquire(*booking.peer, *booking.trip, inquiry);
  }

  Task<> List(http::Exchange& exchange, const Caller& caller) {
    DSEC_CO_LET(const e2b::Listing listing, e2b::Listing::Parse(exchange.Head()));
    const Inquiry inquiry{caller, "GET", std::string(e2b::kListPath) + TargetOf(exchange.Head())};
    DSEC_CO_LET(const Answers answers, co_await InquireOfAll(fleet_, inquiry));
    std::vector<e2b::Listing::Item> items;
    for (const json::object& answer : answers) {
      for (const auto& [cursor, sandbox] : answer) {
        items.push_back(
            {native::PlaceOf(cursor).value_or(ListPlace()), {json::serialize(sandbox)}});
      }
    }
    co_return co_await exchange.Send(listing.Page(std::move(items)));
  }

  Task<std::string> FindSigner(const http::Request& request) {
    const Failure unknown =
        Fail(Code::kUnauthenticated, "the request names no sandbox, and no live one has signed it");
    if (request.path != "/files" || request.query.find("signature=") == std::string::npos)
      co_return unknown;
    Caller nobody = cluster::Platform();
    nobody.request_id = request.id;
    const Inquiry inquiry{nobody, "GET",
                          fmt::format("{}{}?{}", e2b::kSignerPath,
                                      request.method == "GET" ? "GET" : "POST", request.query)};
    DSEC_CO_LET(const Answers answers, co_await InquireOfAll(fleet_, inquiry, true));
    for (const json::object& answer : answers) {
      if (const json::string& id = answer.at("id").as_string(); !id.empty())
        co_return std::string(id);
    }
    co_return unknown;
  }

  Gateway& gateway_;
  cluster::Fleet& fleet_;
  Authenticator authenticate_;
  ServerSettings settings_;
  http::Handler& rest_;
  e2b::Strangers strangers_{settings_};
};

}  // namespace

std::unique_ptr<http::Handler> MakeE2bFront(Gateway& gateway, Authenticator authenticate,
                                            ServerSettings settings, http::Handler& rest) {
  return std::make_unique<E2bFront>(gateway, std::move(authenticate), std::move(settings), rest);
}

}  // namespace dsec::gateway
