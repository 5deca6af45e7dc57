#include "cluster/quotas.h"

#include <fmt/format.h>

#include "base/clock.h"

namespace dsec::cluster {
namespace {

std::array<double, kCreatesPerSecond> AmountsOf(const Holding& holding) {
  return {static_cast<double>(holding.sandboxes), static_cast<double>(holding.millicpus) / 1000,
          static_cast<double>(holding.memory_mb)};
}

}  // namespace

std::vector<Project> Quotas::Bounds(const std::string& project) const {
  const View& view = *fleet_.GetDirectory().Current();
  std::vector<Project> bounds;
  for (std::string name = project; !name.empty(); name = ParentProject(name)) {
    const Project* found = view.FindProject(name);
    if (found != nullptr && found->quota != Quota()) bounds.push_back(*found);
  }
  return bounds;
}

double Quotas::RateOf(const std::string& project) const {
  double rate = kForever;
  for (const Project& bound : Bounds(project)) {
    rate = std::min(rate, bound.quota[kCreatesPerSecond].value_or(kForever));
  }
  return rate;
}

Result<> Quotas::CheckRoom(const std::vector<Project>& bounds, const Holding& wanted,
                           bool with_pending) {
  for (const Project& bound : bounds) {
    Holding total = fleet_.Within(bound.name).Add(wanted);
    for (const auto& [project, pending] : pending_) {
      if (with_pending && IsInProject(project, bound.name)) total.Add(pending);
    }
    const auto amounts = AmountsOf(total);
    for (size_t part = 0; part < amounts.size(); ++part) {
      const double most = bound.quota.at(part).value_or(kForever);
      if (amounts.at(part) <= most) continue;
      return Fail(Code::kQuotaExceeded,
                  fmt::format("project {} has a quota of {} for {}, and no room in it for {} more",
                              bound.name, most, kQuotaNames.at(part), AmountsOf(wanted).at(part)));
    }
  }
  return {};
}

// A fork of more copies than a bucket holds takes a full one, and leaves a debt.
Result<> Quotas::TakeCreates(const std::vector<Project>& bounds, int64_t count) {
  const double now = SteadyTime();
  const auto wanted = static_cast<double>(count);
  std::vector<Bucket*> drawn;
  for (const Project& bound : bounds) {
    const std::optional<double>& rate = bound.quota[kCreatesPerSecond];
    if (!rate) continue;
    const double size = std::max(*rate, 1.0);
    Bucket& bucket = buckets_[bound.name];
    bucket = {std::min(size, bucket.creates + ((now - bucket.filled_at) * *rate)), now};
    if (*rate == 0 || bucket.creates < std::min(wanted, size)) {
      return Fail(
          *rate == 0 ? Code::kQuotaExceeded : Code::kRateLimited,
          fmt::format("project {} has a quota of {} for creates_per_second", bound.name, *rate));
    }
    drawn.push_back(&bucket);
  }
  for (Bucket* bucket : drawn) bucket->creates -= wanted;
  return {};
}

Task<std::shared_ptr<void>> Quotas::Reserve(std::string project, Holding wanted) {
  constexpr double kLongestDoubt = 5;
  const std::vector<Project> bounds = Bounds(project);
  if (bounds.empty()) co_return nullptr;
  co_await fleet_.Freshen();
  // Each check reads every node's report, so a create that fits makes only this one.
  if (!CheckRoom(bounds, wanted, true)) {
    DSEC_CO_TRY(co_await fleet_.Recount());  // Reports lag behind stops.
    // One that is under way may yet fail, or be in its node's report already.
    const double deadline = SteadyTime() + kLongestDoubt;
    while (!CheckRoom(bounds, wanted, true) && CheckRoom(bounds, wanted, false) &&
           SteadyTime() < deadline) {
      co_await settled_.Wait(deadline - SteadyTime());
    }
    DSEC_CO_TRY(CheckRoom(bounds, wanted, true));
  }
  DSEC_CO_TRY(TakeCreates(bounds, wanted.sandboxes));
  pending_[project].Add(wanted);
  const auto settle = [project, wanted](Quotas* quotas) {
    if (quotas->pending_[project].Add(wanted, -1).sandboxes == 0) quotas->pending_.erase(project);
    quotas->settled_.NotifyAll();
  };
  co_return std::shared_ptr<void>(this, settle);
}

Task<std::shared_ptr<void>> NodeAllowance::Admit(std::string project, Holding wanted,
                                                 const SandboxSpec* spec) {
  if (spec != nullptr) {
    const std::string& name = reporter_.Node().Name();
    if (!std::ranges::includes(reporter_.Offered().labels, spec->node_labels)) {
      co_return Fail(Code::kUnsupported, "node " + name + " lacks some of node_labels");
    }
    const Member* member = fleet_.GetDirectory().Current()->FindMember(name);
    if (member != nullptr && member->draining) {
      co_return Fail(Code::kUnavailable, "node " + name + " is draining");
    }
    reporter_.NoteStart(project, *spec);
    if (spec->clearance) co_return nullptr;
  }
  co_await fleet_.Glance();  // The quota may have just been set.
  co_return co_await quotas_.Reserve(std::move(project), wanted);
}

}  // namespace dsec::cluster
