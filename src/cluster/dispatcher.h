#pragma once

#include <functional>
#include <string>

#include "cluster/claims.h"
#include "cluster/placement.h"
#include "cluster/quotas.h"

namespace dsec::cluster {

// A gateway's part in a create: the quota, the choice of a node, and the claim.
class Dispatcher {
 public:
  struct Order {
    Caller caller;
    std::string op_id;
    const SandboxSpec& spec;  // With a failure as its clearance, this only finds a repeat.
    std::string_view json;    // The same as the caller wrote it, for the node.
    std::function<bool()> abandoned;
  };

  Dispatcher(Fleet& fleet, Quotas& quotas);

  // Returns the sandbox as JSON.
  Task<std::string> Create(Order order);
  Placement& GetPlacement() { return placement_; }

 private:
  class Attempt;

  Fleet& fleet_;
  Quotas& quotas_;
  Placement placement_;
};

}  // namespace dsec::cluster
