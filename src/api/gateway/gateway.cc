#include "api/gateway/gateway.h"

#include <fmt/format.h>

#include <boost/json/object.hpp>

#include "api/gateway/activity.h"
#include "api/gateway/inquiry.h"
#include "api/gateway/relay.h"
#include "api/gateway/sums.h"
#include "api/gateway/usage.h"
#include "api/native/batch.h"
#include "base/text.h"
#include "cluster/protocol.h"
#include "http/trace.h"

namespace dsec::gateway {
namespace {

namespace json = boost::json;

constexpr std::string_view kOneSandbox = "/v1/sandboxes/{id}";

Task<> Refuse(Error error) { co_return Fail(std::move(error)); }

// The backend that a body's call, or a batch's first, asks for. The node checks all the rest.
std::string BackendIn(const json::object& body) {
  json::error_code absent;
  const json::value* calls = body.if_contains("calls");
  const json::value* named =
      calls != nullptr ? calls->find_pointer("/0/backend", absent) : body.if_contains("backend");
  const bool is_machine = named != nullptr && (*named == "microvm" || *named == "vm");
  return is_machine ? std::string(named->get_string()) : "container";
}

}  // namespace

Gateway::Gateway(cluster::Fleet& fleet, cluster::Keys& keys, cluster::Quotas& quotas)
    : fleet_(fleet),
      dispatcher_(fleet, quotas),
      administration_{keys, fleet, quotas,
                      [this](Caller caller) { return HasBelongings(std::move(caller)); },
                      [this](Caller caller) { return HasTraces(std::move(caller)); }} {}

Task<Caller> Gateway::Authenticate(std::string key) {
  cluster::Keys& keys = administration_.keys;
  const std::string node = NodeOfWorkerKey(key);
  const auto peer = node.empty() || keys.Knows(key) ? nullptr : fleet_.Find(node);
  if (!peer || peer->GetMember().lost) co_return co_await keys.Authenticate(std::move(key));
  Message question(cluster::Kind::kFindWorker);
  question.Add(cluster::Tag::kKey, key);
  DSEC_CO_LET(const Message answer, co_await peer->Ask(cluster::kPromptPath, question));
  if (answer.Has(cluster::Tag::kCaller))
    co_return cluster::DecodeCaller(answer.View(cluster::Tag::kCaller));
  co_return Fail(Code::kUnauthenticated, "this server does not know the API key");
}

Task<> Gateway::Serve(const native::Route& route, native::Call& call) {
  const std::string_view pattern = route.pattern;
  // It waited while this gateway stood still, and the client has gone to another.
  if (call.ClientGone()) return Refuse({Code::kInvalidArgument, "the client no longer waits"});
  if (pattern.starts_with(kOneSandbox)) return RelayToHost(route, call);
  if (pattern == "/v1/sandboxes")
    return route.method == "GET" ? ListSandboxes(call, fleet_) : Create(call);
  if (pattern == "/v1/activity") return SumActivity(call, fleet_);
  if (pattern == "/v1/sandboxes/batch") return CreateMany(call);
  if (pattern.ends_with("/stats") || pattern == "/v1/store") return SumStats(call, fleet_);
  if (pattern == "/v1/usage") return MergeUsage(call, fleet_);
  if (pattern == "/v1/jobs") return ListJobs(call, fleet_);
  if (pattern == "/v1/jobs/{job}/rewards") return SumRewards(call, fleet_);
  if (pattern.starts_with("/v1/jobs/")) return ActOnJob(call, fleet_);
  if (pattern.ends_with("/prefetch")) return PrefetchEverywhere(call, fleet_);
  return RelayCall(route, call);
}

Task<std::string> Gateway::Place(http::Exchange& exchange, const Caller& caller,
                                 const SandboxSpec& spec, std::string_view json) {
  return dispatcher_.Create({caller, spec.op_id.empty() ? RandomHex(16) : spec.op_id, spec, json,
                             [&exchange] { return exchange.ClientGone(); }});
}

Task<Json> Gateway::CreateAs(native::Call& call, const SandboxSpec& spec, std::string_view json) {
  DSEC_CO_LET(std::string sandbox, co_await Place(call.GetExchange(), call.Who(), spec, json));
  co_return Json{std::move(sandbox)};
}

Task<> Gateway::Create(native::Call& call) {
  DSEC_CO_LET(const std::string text, co_await native::ReadJsonText(call.Body()));
  TextSource source(text);
  DSEC_CO_LET(const SandboxSpec spec, co_await native::ReadSandboxSpec(call.Body(source)));
  DSEC_CO_LET(Json sandbox, co_await CreateAs(call, spec, text));
  co_return co_await call.Reply(std::move(sandbox), 201);
}

Task<> Gateway::Stop(const Caller& caller, std::string id) {
  DSEC_CO_LET(const auto peer, co_await fleet_.Seek(id.substr(0, kNodeNameSize)));
  if (!peer || peer->GetMember().lost) co_return Ok();
  const Inquiry inquiry{caller, "DELETE", "/v1/sandboxes/" + id};
  DSEC_CO_TRY(co_await Inquire(peer, inquiry));
  co_return Ok();
}

Task<> Gateway::CreateMany(native::Call& call) {
  constexpr int kForEachNode = 64;
  constexpr int kAtMost = 1024;
  const int nodes = static_cast<int>(fleet_.Present().size());
  const native::BatchWork work{
      .create = [&](const SandboxSpec& spec,
                    std::string_view json) { return CreateAs(call, spec, json); },
      .stop = [&](std::string id) { return Stop(call.Who(), std::move(id)); },
      .at_once = std::clamp(nodes * kForEachNode, 1, kAtMost),
      .rate = administration_.quotas.RateOf(call.Who().project)};
  co_return co_await native::ServeBatch(call, work);
}

Task<> Gateway::RelayToHost(const native::Route& route, native::Call& call) {
  const std::string id = call.Box().id;
  const std::string node = id.substr(0, kNodeNameSize);
  DSEC_CO_LET(const std::shared_ptr<cluster::Peer> peer, co_await fleet_.Seek(node));
  if (!peer) co_return Fail(Code::kNotFound, fmt::format("there is no sandbox \"{:.64}\"", id));
  http::TraceOf(call.GetExchange().Head()).node = node;
  if (peer->GetMember().lost) {
    const SandboxInfo known{.id = id,
                            .node = node,
                            .project = call.Who().project,
                            .state = SandboxState::kLost,
                            .reason = cluster::LossOf(node),
                            .limits = {0, 0, 0, 0}};
    if (route.pattern == kOneSandbox) co_return co_await call.Reply(native::Encode(known));
    co_return Fail(Code::kSandboxLost, fmt::format("sandbox {:.64} is lost: {}", id, known.reason));
  }
  DSEC_CO_LET(const http::Client::Loan trip, co_await peer->Connect());
  const Passage passage{call.Who(), *peer, *trip};
  co_return co_await Relay(call.GetExchange(), passage, TargetOf(call.GetExchange().Head()));
}

Task<Gateway::Booking> Gateway::Book(std::optional<std::string> backend) {
  constexpr int kTries = 3;
  co_await fleet_.Freshen();
  const SandboxSpec spec{.backend = backend.value_or("container")};
  for (int tries = 1;; ++tries) {
    Result<cluster::Peers> candidates = cluster::Placement::Candidates(fleet_.Present(), spec);
    if (!candidates && !backend && !fleet_.Present().empty()) candidates = fleet_.Present();
    if (!candidates && tries == kTries) co_return Fail(candidates.error());
    if (!candidates) {
      DSEC_CO_TRY(co_await fleet_.LookForRoom());
      continue;
    }
    const auto peer = dispatcher_.GetPlacement().ForWork(std::move(*candidates));
    cluster::Tally counted = cluster::CountIn(peer->working);
    Result<http::Client::Loan> trip = co_await peer->Connect();
    if (trip) co_return Booking{peer, std::move(counted), std::move(*trip)};
    if (tries == kTries) co_return Fail(trip.error());
  }
}

Task<> Gateway::RelayCall(const native::Route& route, native::Call& call) {
  const bool runs_code =
      route.method == "POST" && (route.pattern.starts_with("/v1/calls") ||
                                 route.pattern == "/v1/judge" || route.pattern.ends_with("/call"));
  std::optional<std::string> backend;
  if (runs_code || route.pattern.ends_with("/build")) backend = "container";
  std::optional<std::string> body;
  const auto lacks_machines = [](const auto& peer) {
    return peer->standing.offer.backends.size() < 2;
  };
  if (runs_code && !route.pattern.ends_with("/call") &&
      std::ranges::any_of(fleet_.Present(), lacks_machines)) {
    DSEC_CO_LET(body, co_await native::ReadJsonText(call.Body()));
    TextSource source(*body);
    DSEC_CO_LET(const json::object object, co_await native::ReadObject(call.Body(source)));
    backend = BackendIn(object);
  }
  DSEC_CO_LET(const Booking booking, co_await Book(backend));
  http::Exchange& exchange = call.GetExchange();
  const Passage passage{call.Who(), *booking.peer, *booking.trip};
  const Result<> relayed =
      co_await Relay(exchange, passage, TargetOf(exchange.Head()), body ? &*body : nullptr);
  // An error from the server says that a call has not run, and clients would repeat it. That is
  // sure only of a body that lagged and was cut off.
  if (!relayed && runs_code && relayed.error().code != Code::kOverloaded) exchange.HangUp();
  co_return relayed;
}

Task<> Gateway::RelayToAny(http::Exchange& exchange, Caller caller, std::string target) {
  const std::optional<std::string> backend = "container";
  DSEC_CO_LET(const Booking booking, co_await Book(backend));
  const Passage passage{caller, *booking.peer, *booking.trip};
  co_return co_await Relay(exchange, passage, target);
}

Task<bool> Gateway::HasBelongings(Caller caller) {
  DSEC_CO_LET(const Booking booking, co_await Book(std::nullopt));
  for (const char* kind : {"images", "functions"}) {
    const Inquiry inquiry{caller, "GET", std::string("/v1/") + kind};
    DSEC_CO_LET(const json::object listing,
                co_await Inquire(*booking.peer, *booking.trip, inquiry));
    if (!listing.at(kind).as_array().empty()) co_return true;
  }
  co_return false;
}

Task<bool> Gateway::HasTraces(Caller caller) {
  for (const std::string kind : {"sandboxes", "jobs"}) {
    const Inquiry inquiry{caller, "GET",
                          "/v1/" + kind + (kind == "jobs" ? "" : "?all=true&limit=1")};
    DSEC_CO_LET(const Answers listings, co_await InquireOfAll(fleet_, inquiry));
    for (const json::object& listing : listings) {
      if (!listing.at(kind).as_array().empty()) co_return true;
    }
  }
  co_return false;
}

}  // namespace dsec::gateway
