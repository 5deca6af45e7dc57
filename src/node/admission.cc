#include "node/admission.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/clock.h"

namespace dsec::node {
namespace {

// An empty sandbox's guest and kernel objects, which no reading of its own shows.
constexpr int64_t kOverhead = 2 << 20;
constexpr double kStaleReview = 1;
// Counting visits every tenant, so it is rarer while nobody asks to start.
constexpr double kRecountUnasked = 0.7;
constexpr double kRecountToEnter = Load::kShortestPeriod;
constexpr double kStaleMemory = 0.01;
constexpr double kPatienceBeforeReclaim = 1;

}  // namespace

Tenant Admission::Describe(const SandboxInfo& info, double born) {
  return {.subject = forecasts_.SubjectOf(info),
          .limits = info.limits,
          .latency = info.qos == "latency",
          .serial = ++serials_,
          .load = Load(born)};
}

int64_t Admission::Reserve() const {
  const int64_t chosen = settings_.memory.reserve_mb << 20;
  return chosen != 0 ? chosen : memory_.total / 20;
}

Tenant::Claim Admission::ClaimOf(const Tenant& tenant, double now) const {
  if (tenant.paused) return {};
  const Load& load = tenant.load;
  Tenant::Claim claim{.cpus = std::min(load.CpuDemand(), tenant.limits.cpus)};
  if (tenant.box.expired()) claim.memory = claim.learned_memory = kOverhead;
  if (settings_.memory.admission != "forecast") return claim;
  const auto [learned, cautious] = forecasts_.Predict(tenant.subject, tenant.limits);
  const double age = load.Age(now);
  if (age < settings_.memory.trust_after) claim.cpus = std::max(claim.cpus, learned.cpus);
  if (now - tenant.resumed_at < settings_.memory.trust_after) {
    claim.memory += load.Memory().swap;
    claim.learned_memory += load.Memory().swap;
  }
  if (tenant.complete && age >= 1.5 * learned.grows_for) return claim;
  claim.memory += std::max<int64_t>(cautious - load.Size(), 0);
  claim.learned_memory += std::max<int64_t>(learned.memory - load.Size(), 0);
  return claim;
}

// While none of a job runs, the node learns nothing more of it. Its next sandbox must then not hold
// up the queue for a large limit.
int64_t Admission::RoomNeededBy(const Tenant& tenant) const {
  const Tenant::Claim claim = ClaimOf(tenant, SteadyTime());
  if (tenants_.empty()) return kOverhead;
  if (Forecasts::WatchedUntil(tenant.subject) > SteadyTime() - kStaleReview) return claim.memory;
  return std::min(claim.memory, std::max(claim.learned_memory, memory_.total / 4));
}

std::string Admission::Obstacle(const Tenant& tenant) const {
  int64_t needed = RoomNeededBy(tenant);
  if (!tenant.latency && !queues_[1].empty()) needed += RoomNeededBy(queues_[1].front()->tenant);
  if (memory_.available - claimed_memory_ - needed < Reserve()) {
    return fmt::format(
        "memory: the node has {} MiB available and keeps {} in reserve, its recent starts are "
        "forecast to grow by {}, and this sandbox to need {}",
        memory_.available >> 20, Reserve() >> 20, claimed_memory_ >> 20, needed >> 20);
  }
  const double demand = claimed_cpus_[1] + (tenant.latency ? 0 : claimed_cpus_[0]);
  const double most = settings_.cpu.max_load * backend_.Capacity().cpus;
  if (most == 0 || demand <= most) return "";
  return fmt::format("CPU: the node's sandboxes want {:.1f} CPUs, and cpu.max_load allows {:.1f}",
                     demand, most);
}

void Admission::Count(const Tenant& tenant, int sign) {
  claimed_memory_ += sign * tenant.claim.memory;
  learned_memory_ += sign * tenant.claim.learned_memory;
  claimed_cpus_.at(tenant.latency ? 1 : 0) += sign * tenant.claim.cpus;
}

Admission::Ticket Admission::Register(Tenant tenant) {
  const double now = SteadyTime();
  Forecasts::Watch(tenant.subject, now, now);
  tenant.claim = ClaimOf(tenant, now);
  tenant.cooled_at = now;
  Count(tenant, 1);
  const auto place = tenants_.insert(tenants_.end(), std::move(tenant));
  work_.NotifyAll();
  return {&*place, [this, place](Tenant* leaving) {
            if (leaving->served) Learn(*leaving, true);
            Count(*leaving, -1);
            tenants_.erase(place);
            Dispatch();
          }};
}

Task<Admission::Ticket> Admission::Enter(const SandboxInfo& info, double seconds) {
  const double now = SteadyTime();
  const bool stale = now - counted_at_ > kRecountToEnter;
  // Far cheaper than counting, and it sees growth that no forecast had.
  if (stale || now - measured_at_ > kStaleMemory) DSEC_CO_TRY(Measure());
  if (stale) Recount();
  Applicant applicant{.tenant = Describe(info, now), .since = now};
  std::list<Applicant*>& queue = queues_.at(applicant.tenant.latency ? 1 : 0);
  if (queue.empty() && Obstacle(applicant.tenant).empty()) {
    co_return Register(std::move(applicant.tenant));
  }
  const bool full = Queued() >= settings_.node.max_queued_creates;
  const auto place = queue.insert(queue.end(), &applicant);
  work_.NotifyAll();
  if (!full) co_await applicant.admitted.Wait(seconds);
  if (applicant.ticket) co_return std::move(applicant.ticket);
  const std::string obstacle = Obstacle(queue.front()->tenant);
  queue.erase(place);
  Dispatch();
  co_return Fail(Code::kOverloaded, full ? "the queue is full of creates that wait for " + obstacle
                                         : fmt::format("waited {} s for {}", seconds, obstacle));
}

Admission::Ticket Admission::Readmit(const SandboxInfo& info, double born) {
  Tenant tenant = Describe(info, born);
  tenant.complete = tenant.load.Age(SteadyTime()) >= settings_.memory.trust_after;
  return Register(std::move(tenant));
}

void Admission::Dispatch() {
  for (std::list<Applicant*>* queue : {&queues_[1], queues_.data()}) {
    while (!queue->empty() && Obstacle(queue->front()->tenant).empty()) {
      Applicant& next = *queue->front();
      queue->pop_front();
      next.tenant.load = Load(SteadyTime());
      next.ticket = Register(std::move(next.tenant));
      next.admitted.NotifyAll();
    }
  }
}

void Admission::Learn(Tenant& tenant, bool ended) {
  const Load& load = tenant.load;
  const double age = load.Age(SteadyTime());
  const double trust_after = settings_.memory.trust_after;
  const bool grown = age >= trust_after && age - load.GrewAt() >= trust_after / 2;
  const bool complete = !tenant.complete && (ended || (grown && !tenant.paused));
  tenant.complete |= complete;
  const Need need{load.Size(), load.CpuTime() / std::max(age, trust_after), load.GrewAt()};
  forecasts_.Observe(tenant.subject, tenant.serial, need, complete);
}

Result<> Admission::Measure() {
  DSEC_LET(memory_, backend_.MeasureNodeMemory());
  measured_at_ = SteadyTime();
  if (memory_.available < Reserve()) short_at_ = measured_at_;
  return {};
}

Result<> Admission::Review() {
  DSEC_TRY(Measure());
  reviewed_at_ = measured_at_;
  if (Queued() > 0 || reviewed_at_ - counted_at_ > kRecountUnasked) Recount();
  return {};
}

void Admission::Recount() {
  const double now = SteadyTime();
  claimed_memory_ = learned_memory_ = 0;
  claimed_cpus_ = {};
  for (Tenant& tenant : tenants_) {
    if (!tenant.paused && !tenant.box.expired()) {
      Forecasts::Watch(tenant.subject, std::max(counted_at_, now - kStaleReview), now);
    }
    tenant.claim = ClaimOf(tenant, now);
    Count(tenant, 1);
  }
  counted_at_ = now;
  Dispatch();
}

double Admission::Strain() {
  // Nothing reviews an empty node.
  if (tenants_.empty() && SteadyTime() - measured_at_ > kStaleReview) {
    memory_ = backend_.MeasureNodeMemory().value_or(memory_);
    measured_at_ = SteadyTime();
  }
  const auto room = static_cast<double>(memory_.available - claimed_memory_);
  const double memory = 1 - (room / static_cast<double>(std::max<int64_t>(memory_.total, 1)));
  const double cpu = (claimed_cpus_[0] + claimed_cpus_[1]) / backend_.Capacity().cpus;
  return std::clamp(std::max(memory, cpu), 0.0, 1.0);
}

// Caution about recent starts passes by itself, and is no reason to take anybody's memory.
int64_t Admission::Shortfall() const {
  int64_t wanted = 0;
  for (const std::list<Applicant*>& queue : queues_) {
    if (queue.empty() || SteadyTime() - queue.front()->since < kPatienceBeforeReclaim) continue;
    wanted = std::max(wanted, learned_memory_ + RoomNeededBy(queue.front()->tenant));
  }
  return std::max<int64_t>(Reserve() + wanted - memory_.available, 0);
}

boost::asio::awaitable<void> Admission::AwaitWork() {
  while (tenants_.empty() && Queued() == 0) co_await work_.Wait();
}

}  // namespace dsec::node
