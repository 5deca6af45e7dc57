#include "node/jobs.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/clock.h"
#include "base/fan_out.h"
#include "base/log.h"
#include "base/message.h"
#include "node/checks.h"
#include "node/pausing.h"
#include "node/reclaiming.h"

namespace dsec::node {
namespace {

constexpr const char* kLease = "lease";  // A kind of record in the store.
constexpr double kLongestLease = 1e9;

// Stored numbers. The kind is the format's version.
enum class LeaseKind : uint8_t { kFirst = 1 };
enum class LeaseTag : uint8_t { kTtl = 1, kLapsed = 2 };

void CountIn(JobInfo& job, const SandboxInfo& info) {
  if (info.state == SandboxState::kRunning) ++job.running;
  if (info.state == SandboxState::kPaused) ++job.paused;
  if (info.state > SandboxState::kPaused) ++job.ended;
}

// Keeps the first, unless it only says that the sandbox has ended.
Task<bool> KeepFailure(Task<> action, Result<>& outcome) {
  const Result<> done = co_await std::move(action);
  if (done || !outcome) co_return true;
  if (const Code code = done.error().code;
      code != Code::kSandboxStopped && code != Code::kSandboxLost)
    outcome = done;
  co_return true;
}

Task<> StopOne(Sandboxes& sandboxes, SandboxRef ref) {
  DSEC_CO_TRY(co_await sandboxes.Stop(std::move(ref)));
  co_return Ok();
}

}  // namespace

// A trainer that could not reach the server gets a whole term to come back.
Task<> Jobs::Recover() {
  DSEC_CO_LET(auto rows, co_await host_.store.List("", kLease));
  for (StateStore::Record& row : rows) {
    DSEC_CO_LET(const Message stored, Message::Parse(std::move(row.value)));
    if (!stored.Is(LeaseKind::kFirst))
      co_return Fail(Code::kInternal, "a lease is from a newer dsec");
    const double ttl = stored.Seconds(LeaseTag::kTtl);
    const bool lapsed = stored.Has(LeaseTag::kLapsed);
    terms_[{row.key.project, row.key.name}] = {ttl, SteadyTime() + (lapsed ? 0 : ttl), lapsed};
  }
  next_lapse_ = 0;
  host_.loop.Start("watch leases", Watch());
  co_return Ok();
}

Result<std::vector<std::shared_ptr<Sandbox>>> Jobs::Members(const JobRef& job) const {
  DSEC_TRY(CheckJob(job.name, job.caller));
  auto members = sandboxes_.Visible(job.caller);
  std::erase_if(members, [&](const auto& box) { return box->record.info.job != job.name; });
  return members;
}

JobInfo Jobs::Describe(const Caller& caller, const std::string& name) const {
  JobInfo job{.name = name, .ended = sandboxes_.Kept().Count(caller, name)};
  if (const auto found = terms_.find({caller.project, name}); found != terms_.end()) {
    const Term& term = found->second;
    job.lease = {term.ttl, std::max(term.ends_at - SteadyTime(), 0.0), term.lapsed};
  }
  return job;
}

JobInfo Jobs::Census(const JobRef& job) const {
  JobInfo counted = Describe(job.caller, job.name);
  sandboxes_.VisitListed(job.caller, [&](const auto& box) {
    const SandboxInfo& info = box->record.info;
    if (info.job == job.name) CountIn(counted, info);
  });
  return counted;
}

Task<std::vector<JobInfo>> Jobs::List(Caller caller, bool include_ended) {
  DSEC_CO_TRY(co_await sandboxes_.Kept().Update(caller.project));
  std::map<std::string, JobInfo> named;
  const auto find = [&](const std::string& name) -> JobInfo& {
    const auto [job, added] = named.try_emplace(name);
    if (added) job->second = Describe(caller, name);
    return job->second;
  };
  for (const auto& [key, term] : terms_) {
    if (key.first == caller.project && CheckJob(key.second, caller)) find(key.second);
  }
  if (include_ended) {
    for (const std::string& name : sandboxes_.Kept().Jobs(caller)) find(name);
  }
  sandboxes_.VisitListed(caller, [&](const auto& box) {
    const SandboxInfo& info = box->record.info;
    if (!info.job.empty()) CountIn(find(info.job), info);
  });
  std::vector<JobInfo> jobs;
  for (auto& [name, job] : named) {
    if (include_ended || job.lease || job.running + job.paused > 0) jobs.push_back(std::move(job));
  }
  co_return jobs;
}

Task<JobInfo> Jobs::Get(JobRef job) {
  DSEC_CO_TRY(CheckJob(job.name, job.caller));
  DSEC_CO_TRY(co_await sandboxes_.Kept().Update(job.caller.project));
  co_return Census(job);
}

Task<JobRewards> Jobs::Rewards(JobRef job) {
  DSEC_CO_TRY(CheckJob(job.name, job.caller));
  DSEC_CO_TRY(co_await sandboxes_.Kept().Update(job.caller.project));
  std::vector<double> rewards;
  std::map<Grading, int64_t> statuses;
  int64_t ungraded = 0;
  const auto count = [&](bool worker, const std::optional<LastVerdict>& verdict) {
    if (verdict) ++statuses[verdict->status];
    if (verdict && verdict->reward) {
      rewards.push_back(*verdict->reward);
    } else if (verdict || !worker) {
      ++ungraded;
    }
  };
  sandboxes_.Kept().Visit(job.caller, job.name, count);
  sandboxes_.VisitListed(job.caller, [&](const auto& box) {
    const SandboxInfo& info = box->record.info;
    if (info.job == job.name) count(info.worker, info.verdict);
  });
  JobRewards spread = SpreadOf(std::move(rewards));
  spread.ungraded = ungraded;
  for (const auto& [status, times] : statuses) spread.statuses.emplace(NameOf(status), times);
  co_return spread;
}

// Workers go first, or they would resume or replace the others behind it.
Task<> Jobs::ForEach(JobRef job, Action action, int at_once) {
  Result<> outcome;
  for (const bool workers : {true, false}) {
    DSEC_CO_LET(auto members, Members(job));
    std::erase_if(members, [&](const auto& box) { return box->record.info.worker != workers; });
    const IndexedWork work = [&](size_t index) {
      return KeepFailure(action(members[index]), outcome);
    };
    DSEC_CO_TRY(co_await FanOut(host_.loop, members.size(), at_once, work));
  }
  co_return outcome;
}

Task<JobPause> Jobs::Pause(JobRef job) {
  const Action freeze = [](auto box) { return node::Pause(std::move(box), Pauser::kCaller); };
  const Result<> frozen = co_await ForEach(job, freeze);
  DSEC_CO_LET(const auto members, Members(job));
  for (const auto& box : members) ReclaimLater(box);
  DSEC_CO_TRY(Result<>(frozen));
  JobPause pause;
  DSEC_CO_LET(pause.job, co_await Get(job));
  DSEC_CO_LET(const NodeMemory memory, host_.backend.MeasureNodeMemory());
  if (const std::string lack = LackOfSwap(memory);
      !lack.empty() &&
      !std::ranges::all_of(members, [](const auto& box) { return IsMachine(*box); })) {
    pause.not_reclaimed = "its processes' memory stays: " + lack;
  }
  co_return pause;
}

Task<JobInfo> Jobs::Resume(JobRef job) {
  const Action thaw = [](auto box) { return node::Resume(std::move(box)); };
  DSEC_CO_TRY(co_await ForEach(job, thaw));
  co_return co_await Get(job);
}

bool Jobs::WasDismissed(const Caller& caller, double asked_at) const {
  if (caller.worker.empty()) return false;
  const auto found = stopped_at_.find({caller.project, caller.job});
  return found != stopped_at_.end() && found->second >= asked_at;
}

Task<JobInfo> Jobs::Stop(JobRef job) {
  constexpr double kLongestCreate = 3600;
  DSEC_CO_TRY(CheckJob(job.name, job.caller));
  const double now = SteadyTime();
  std::erase_if(stopped_at_,
                [&](const auto& named) { return now - named.second > kLongestCreate; });
  stopped_at_[{job.caller.project, job.name}] = now;
  const Action stop = [&](const auto& box) {
    return StopOne(sandboxes_, {job.caller, box->record.info.id});
  };
  DSEC_CO_TRY(co_await ForEach(job, stop));
  co_return co_await Release(job);
}

Task<JobInfo> Jobs::Lease(JobRef job, double ttl) {
  DSEC_CO_TRY(CheckJob(job.name, job.caller));
  if (!(ttl > 0 && ttl <= kLongestLease)) {
    co_return Fail(Code::kInvalidArgument, "ttl must be a positive number of seconds, up to 1e9");
  }
  const Key key{job.caller.project, job.name};
  const Term earlier = std::exchange(terms_[key], {ttl, SteadyTime() + ttl});
  if (SteadyTime() + ttl < next_lapse_) {
    next_lapse_ = SteadyTime() + ttl;
    lapse_moved_.NotifyAll();
  }
  if (!earlier.settled || earlier.ttl != ttl) {
    DSEC_CO_TRY(co_await Store(key));
    const Action thaw = [](auto box) {
      return node::Resume(box, [box] { return box->record.info.paused_by == Pauser::kLease; });
    };
    DSEC_CO_TRY(co_await ForEach(job, thaw));
  }
  if (const auto term = terms_.find(key); term != terms_.end() && !term->second.lapsed) {
    term->second.settled = true;
  }
  // Not Get, which can wait after a restart, and so hold the next renewal up.
  co_return Census(job);
}

Task<JobInfo> Jobs::Release(JobRef job) {
  DSEC_CO_TRY(CheckJob(job.name, job.caller));
  const Key key{job.caller.project, job.name};
  terms_.erase(key);
  DSEC_CO_TRY(co_await Store(key));
  co_return co_await Get(job);
}

Task<> Jobs::Store(Key key) {
  const StateStore::Key place{key.first, kLease, key.second};
  const auto found = terms_.find(key);
  if (found == terms_.end()) {
    DSEC_CO_TRY(co_await host_.store.Delete(place));
    co_return Ok();
  }
  Message stored(LeaseKind::kFirst);
  stored.AddSeconds(LeaseTag::kTtl, found->second.ttl)
      .AddFlag(LeaseTag::kLapsed, found->second.lapsed);
  co_return co_await host_.store.Put(place, stored.Bytes(), std::nullopt);
}

Task<> Jobs::Watch() {
  constexpr double kTidyEvery = 60;
  while (true) {
    const bool moved = co_await lapse_moved_.Wait(next_lapse_ - SteadyTime());
    const double now = SteadyTime();
    if (moved && next_lapse_ > now) continue;
    next_lapse_ = kForever;
    for (auto& [key, term] : terms_) {
      if (!term.lapsed && term.ends_at <= now) {
        term = {term.ttl, term.ends_at, true};
        host_.loop.Start("pause a job whose lease lapsed", Lapse(key));
      }
      next_lapse_ = std::min(next_lapse_, term.lapsed ? now + kTidyEvery : term.ends_at);
    }
    std::erase_if(terms_, [&](const auto& named) {
      const auto& [key, term] = named;
      const bool forgotten = now - term.ends_at > host_.settings.node.keep_ended &&
                             Members({{key.first}, key.second})->empty();
      if (forgotten) host_.loop.Start("forget a lease", Store(key));
      return forgotten;
    });
  }
}

// Stored last: after a crash halfway, the lease lapses again.
Task<> Jobs::Lapse(Key key) {
  log::Info("lease_lapsed", {{"project", key.first}, {"job", key.second}});
  const JobRef job{{key.first}, key.second};
  const Action freeze = [this](auto box) { return PauseForLapse(std::move(box)); };
  DSEC_CO_TRY(co_await ForEach(job, freeze, INT32_MAX));
  co_return co_await Store(key);
}

Task<> Jobs::PauseForLapse(std::shared_ptr<Sandbox> box) {
  const SandboxInfo& info = box->record.info;
  const auto lapsed = [&]() -> const Term* {
    const auto term = terms_.find({info.project, info.job});
    return term != terms_.end() && term->second.lapsed && !info.worker ? &term->second : nullptr;
  };
  // A program's own timers run on in a freeze, so a command gets a little while to finish first.
  constexpr double kLongestGrace = 30;
  constexpr double kLookEvery = 0.1;
  for (const Term* term = lapsed(); term != nullptr; term = lapsed()) {
    const bool working = !box->asking.empty() && Alive(*box) && !Paused(*box);
    if (!working || SteadyTime() > term->ends_at + std::min(term->ttl, kLongestGrace)) break;
    co_await Sleep(kLookEvery);
  }
  const std::function<bool()> wanted = [&] { return lapsed() != nullptr && box->worker_uses == 0; };
  DSEC_CO_LET(const Gate::Pass turn, co_await freezing_.Enter(kForever));
  DSEC_CO_TRY(co_await node::Pause(box, Pauser::kLease, wanted));
  ReclaimLater(box);
  co_return Ok();
}

void Jobs::CatchUp(const SandboxRef& ref, double asked_at) {
  const std::shared_ptr<Sandbox> box = sandboxes_.Live(ref);
  if (!box || !ref.caller.worker.empty()) return;
  const auto term = terms_.find({ref.caller.project, box->record.info.job});
  if (term != terms_.end() && term->second.lapsed && term->second.ends_at >= asked_at) {
    host_.loop.Start("pause a late sandbox", PauseForLapse(box));
  }
}

}  // namespace dsec::node
