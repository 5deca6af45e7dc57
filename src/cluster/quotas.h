#pragma once

#include <map>
#include <memory>
#include <string>

#include "cluster/fleet.h"

namespace dsec::cluster {

// Holds a project and all above it to their quotas, by what the nodes report and by what this
// process has under way.
class Quotas {
 public:
  explicit Quotas(Fleet& fleet) : fleet_(fleet) {}

  // The sandboxes count until the result is dropped, by when their node must have reported them.
  Task<std::shared_ptr<void>> Reserve(std::string project, Holding wanted);
  // The creates a second that a project may make; infinite for any number.
  double RateOf(const std::string& project) const;

 private:
  // It fills at the quota's rate, and holds a second's worth.
  struct Bucket {
    double creates = kForever;
    double filled_at = 0;
  };

  // The project and those above, as far as they have a quota.
  std::vector<Project> Bounds(const std::string& project) const;
  Result<> CheckRoom(const std::vector<Project>& bounds, const Holding& wanted, bool with_pending);
  Result<> TakeCreates(const std::vector<Project>& bounds, int64_t count);

  Fleet& fleet_;
  Holdings pending_;
  Condition settled_;
  std::map<std::string, Bucket> buckets_;
};

// What a node asks before it starts a sandbox.
class NodeAllowance : public Allowance {
 public:
  NodeAllowance(Fleet& fleet, Quotas& quotas, Reporter& reporter)
      : fleet_(fleet), quotas_(quotas), reporter_(reporter) {}

  Task<std::shared_ptr<void>> Admit(std::string project, Holding wanted,
                                    const SandboxSpec* spec) override;

 private:
  Fleet& fleet_;
  Quotas& quotas_;
  Reporter& reporter_;
};

}  // namespace dsec::cluster
