#pragma once

#include <map>

#include "model/job.h"
#include "model/rewards.h"
#include "node/sandboxes.h"

namespace dsec::node {

// SandboxService's jobs, and their leases.
class Jobs {
 public:
  explicit Jobs(Sandboxes& sandboxes) : sandboxes_(sandboxes), host_(sandboxes.GetHost()) {}

  // Once, after the sandboxes have recovered.
  Task<> Recover();

  Task<std::vector<JobInfo>> List(Caller caller, bool include_ended);
  Task<JobInfo> Get(JobRef job);
  Task<JobRewards> Rewards(JobRef job);
  Task<JobPause> Pause(JobRef job);
  Task<JobInfo> Resume(JobRef job);
  Task<JobInfo> Stop(JobRef job);
  Task<JobInfo> Lease(JobRef job, double ttl);
  Task<JobInfo> Release(JobRef job);

  // Whether the caller is a worker whose job was stopped after `asked_at`, on the steady clock. Its
  // own node may be another, and what it has started since would be left behind.
  bool WasDismissed(const Caller& caller, double asked_at) const;
  // Pauses a new sandbox whose job's lease lapsed after it was asked for, on the steady clock.
  void CatchUp(const SandboxRef& ref, double asked_at);

  // Its live sandboxes that the caller sees.
  Result<std::vector<std::shared_ptr<Sandbox>>> Members(const JobRef& job) const;

 private:
  static constexpr int kAtOnce = 128;

  using Key = std::pair<std::string, std::string>;  // A project and a job.
  using Action = std::function<Task<>(std::shared_ptr<Sandbox>)>;
  struct Term {
    double ttl = 0;
    double ends_at = 0;  // On the steady clock.
    bool lapsed = false;
    bool settled = false;  // Nothing is left that a lapse has paused.
  };

  // Without the sandboxes that are still listed.
  JobInfo Describe(const Caller& caller, const std::string& name) const;
  JobInfo Census(const JobRef& job) const;
  // Does it to all, and returns the first failure.
  Task<> ForEach(JobRef job, Action action, int at_once = kAtOnce);
  Task<> Store(Key key);
  Task<> Watch();
  Task<> Lapse(Key key);
  Task<> PauseForLapse(std::shared_ptr<Sandbox> box);

  Sandboxes& sandboxes_;
  Host& host_;
  std::map<Key, Term> terms_;
  std::map<Key, double> stopped_at_;
  Gate freezing_{"a turn to pause", kAtOnce, INT64_MAX};
  double next_lapse_ = kForever;
  Condition lapse_moved_;
};

}  // namespace dsec::node
