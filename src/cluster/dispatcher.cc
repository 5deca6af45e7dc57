#include "cluster/dispatcher.h"

#include <algorithm>

#include "base/clock.h"
#include "cluster/protocol.h"
#include "http/trace.h"
#include "metrics/catalog.h"

namespace dsec::cluster {
namespace {

// Nodes that are asked without waiting for room, before it queues at one.
constexpr size_t kQuickTries = 3;

Holding HoldingOn(const Peer& peer, const SandboxSpec& spec) {
  const Limits& usual = peer.standing.offer.defaults;
  const Limits& most = peer.standing.offer.capacity;
  // The node refuses what is out of range.
  const double cpus = std::clamp(spec.cpus.value_or(usual.cpus), 0.0, most.cpus);
  const int64_t memory_mb = spec.memory_mb.value_or(usual.memory_mb);
  return Holding::Of({cpus, std::clamp<int64_t>(memory_mb, 0, most.memory_mb)});
}

}  // namespace

// One create, through as many nodes as it takes.
class Dispatcher::Attempt {
 public:
  Attempt(Dispatcher& dispatcher, const Order& order)
      : dispatcher_(dispatcher),
        fleet_(dispatcher.fleet_),
        order_(order),
        request_{CreateKey(order.caller, order.op_id)},
        clearance_(order.spec.clearance.value_or(Ok())) {}

  Task<std::string> Run() {
    if (clearance_) clearance_ = Choose();
    if (!clearance_ && !order_.spec.clearance) {
      DSEC_CO_TRY(co_await fleet_.LookForRoom());
      clearance_ = Choose();
    }
    if (clearance_) {
      Result<std::shared_ptr<void>> reserved = co_await dispatcher_.quotas_.Reserve(
          order_.caller.project, HoldingOn(*chosen_, order_.spec));
      if (reserved) reservation_ = std::move(*reserved);
      if (!reserved) clearance_ = Fail(reserved.error());
    }
    if (!clearance_) Settle(nullptr);
    while (true) {
      DSEC_CO_LET(std::optional<std::string> sandbox, co_await TryOnce());
      if (sandbox) co_return std::move(*sandbox);
    }
  }

 private:
  void Settle(std::shared_ptr<Peer> peer) {
    counted_.reset();
    chosen_ = std::move(peer);
    if (chosen_) counted_ = CountIn(chosen_->creating);
    request_.wanted.node = chosen_ ? chosen_->Name() : "";
  }

  Result<> Choose() {
    Settle(nullptr);
    DSEC_LET(Peers candidates, Placement::Candidates(fleet_.Present(), order_.spec));
    std::erase_if(candidates, [&](const auto& peer) { return std::ranges::count(tried_, peer); });
    may_queue_ = candidates.empty() || tried_.size() >= kQuickTries;
    if (may_queue_ && !crowded_.empty()) candidates = crowded_;
    if (candidates.empty()) return Fail(last_refusal_);
    Settle(dispatcher_.placement_.ForSandbox(std::move(candidates), order_.caller.project,
                                             order_.spec));
    return {};
  }

  // Empty if there is more to try.
  Task<std::optional<std::string>> TryOnce() {
    constexpr int kMostDisagreements = 3;
    Result<std::optional<std::string>> made = co_await ClaimAndSend();
    if (made || !IsStaleView(made.error()) || ++disagreements_ > kMostDisagreements) co_return made;
    DSEC_CO_TRY(co_await fleet_.GetDirectory().Refresh());
    co_return std::nullopt;
  }

  Task<std::optional<std::string>> ClaimAndSend() {
    const std::shared_ptr<const View> view = fleet_.GetDirectory().Current();
    const std::shared_ptr<Peer> owner = fleet_.Find(view->OwnerOf(request_.key));
    if (!owner) co_return Fail(Code::kUnavailable, "the cluster has no node");
    Message question(Kind::kClaim);
    question.AddInt(Tag::kEpoch, view->epoch).Add(Tag::kKey, request_.key);
    question.Add(Tag::kNode, request_.wanted.node).AddInt(Tag::kRound, request_.wanted.round);
    question.AddFlag(Tag::kUnsent, request_.unsent);
    DSEC_CO_LET(const Message answer, co_await owner->Ask(kPromptPath, question));
    if (!answer.Has(Tag::kNode)) {
      co_return Fail(clearance_ ? Error{Code::kInternal, "no claim was made"} : clearance_.error());
    }
    const Claim claim{answer.Text(Tag::kNode), answer.Int(Tag::kRound)};
    // Another request may have reached that node.
    if (request_.unsent && claim.round == request_.wanted.round) co_return Fail(last_refusal_);

    DSEC_CO_LET(const std::shared_ptr<Peer> host, co_await fleet_.Seek(claim.node));
    if (!host || host->GetMember().lost) {
      const Error loss{Code::kUnavailable, "node " + claim.node + " is lost"};
      co_return MoveOn(claim, nullptr, loss, false);
    }
    const Result<http::Client::Loan> trip = co_await host->Connect();
    if (!trip) co_return MoveOn(claim, host, trip.error(), true);
    // Only now that the claim is there for the caller's clean-up to find.
    if (order_.abandoned()) co_return Fail(Code::kInvalidArgument, "the client no longer waits");
    const bool queues = may_queue_ && host == chosen_;
    const Message order = OrderFor(claim, owner->Name(), view->epoch, queues);
    DSEC_CO_LET(const Message made, co_await host->Ask(**trip, kCreatePath, order));
    host->standing.Update(made);
    const Result<> outcome = ErrorIn(made);
    if (outcome) co_return made.Text(Tag::kSandbox);
    if (!made.Has(Tag::kRefused) || queues) {
      Error error = outcome.error();
      if (!IsStaleView(error)) error.system_error = http::kCountedByNode;
      co_return Fail(std::move(error));
    }
    co_return MoveOn(claim, host, outcome.error(), false);
  }

  Message OrderFor(const Claim& claim, const std::string& owner, int64_t epoch, bool queues) const {
    Message order(Kind::kCreate);
    order.AddInt(Tag::kEpoch, epoch).Add(Tag::kCaller, EncodeCaller(order_.caller));
    order.Add(Tag::kOpId, order_.op_id).Add(Tag::kSpec, order_.json);
    order.Add(Tag::kNode, owner).AddInt(Tag::kRound, claim.round).AddFlag(Tag::kMayQueue, queues);
    if (!clearance_) AddError(order, clearance_.error());
    return order;
  }

  Result<std::optional<std::string>> MoveOn(const Claim& claim, const std::shared_ptr<Peer>& host,
                                            const Error& refusal, bool unsent) {
    constexpr int kMostMoves = 8;
    if (!clearance_ && !unsent) return Fail(clearance_.error());
    if (!clearance_ || ++moves_ > kMostMoves) return Fail(refusal);
    last_refusal_ = refusal;
    if (host) tried_.push_back(host);
    std::erase(crowded_, host);
    if (host && refusal.code == Code::kOverloaded) crowded_.push_back(host);
    if (!Choose()) return Fail(refusal);
    request_.wanted.round = claim.round;
    request_.unsent = unsent;
    return std::nullopt;
  }

  Dispatcher& dispatcher_;
  Fleet& fleet_;
  const Order& order_;
  Claims::Request request_;
  Result<> clearance_;
  std::shared_ptr<void> reservation_;
  std::shared_ptr<Peer> chosen_;
  Tally counted_{nullptr, nullptr};
  bool may_queue_ = false;
  Peers tried_;
  Peers crowded_;  // Those of them that only lacked room.
  Error last_refusal_;
  int moves_ = 0;
  int disagreements_ = 0;
};

Dispatcher::Dispatcher(Fleet& fleet, Quotas& quotas)
    : fleet_(fleet), quotas_(quotas), placement_(std::random_device()()) {}

Task<std::string> Dispatcher::Create(Order order) {
  const double start = SteadyTime();
  co_await fleet_.Freshen();
  Attempt attempt(*this, order);
  Result<std::string> sandbox = co_await attempt.Run();
  // With a clearance it only looks for an earlier one.
  if (sandbox && !order.spec.clearance) {
    metrics::All().placed_create_seconds.Observe({}, SteadyTime() - start);
  }
  co_return sandbox;
}

}  // namespace dsec::cluster
