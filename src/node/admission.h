#pragma once

#include <array>
#include <functional>
#include <list>
#include <memory>

#include "base/loop.h"
#include "model/backend.h"
#include "model/settings.h"
#include "node/forecasts.h"
#include "node/load.h"

namespace dsec::node {

struct Sandbox;

// A sandbox as Admission knows it, from before its start.
struct Tenant {
  // What it is counted for beyond what the node's memory shows already.
  struct Claim {
    int64_t memory = 0;
    int64_t learned_memory = 0;  // The part that is no mere caution.
    double cpus = 0;
  };

  Forecasts::Subject subject;
  Limits limits;
  bool latency = false;
  uint64_t serial = 0;
  Load load;
  Claim claim;
  std::weak_ptr<Sandbox> box;  // Once it has been launched.
  bool paused = false;
  bool served = false;    // One that never did says nothing about the next.
  bool complete = false;  // The forecasts have had it as a whole sample.
  double cooled_at = 0;
  double resumed_at = -kForever;
};

// Decides when a new sandbox may start: once the node has room for what it and the other recent
// starts are forecast to grow to. Those that must wait do so in order, within their class.
class Admission {
 public:
  // The sandbox counts until this is dropped.
  using Ticket = std::unique_ptr<Tenant, std::function<void(Tenant*)>>;

  // Both must outlive it.
  Admission(Backend& backend, const Settings& settings)
      : backend_(backend), settings_(settings), forecasts_(settings.memory.trust_after) {}

  // Fails as kOverloaded, naming what is short.
  Task<Ticket> Enter(const SandboxInfo& info, double seconds);
  // For one that has been running since `born`, on the steady clock.
  Ticket Readmit(const SandboxInfo& info, double born);

  // After new readings of a tenant's load.
  void Learn(Tenant& tenant, bool ended = false);
  // Measures the node. Now and then, or if any wait, it counts all tenants anew and lets in whoever
  // fits. A tenant's load must be no newer than the node's, or its growth is missed by both.
  Result<> Review();

  // What the node should take back from idle sandboxes, as of the last review.
  int64_t Shortfall() const;
  // When the node last had less than its reserve, on the steady clock.
  double ShortAt() const { return short_at_; }
  double ReviewedAt() const { return reviewed_at_; }
  const NodeMemory& Memory() const { return memory_; }
  // As NodeLoad has it.
  double Strain();
  int64_t Expected() const { return claimed_memory_; }
  int64_t Queued() const { return std::ssize(queues_[0]) + std::ssize(queues_[1]); }
  std::list<Tenant>& Tenants() { return tenants_; }
  Forecasts& Knowledge() { return forecasts_; }
  // Returns once there is a tenant or a queue.
  boost::asio::awaitable<void> AwaitWork();

 private:
  struct Applicant {
    Tenant tenant;
    double since = 0;
    Ticket ticket;
    Condition admitted;
  };

  Tenant Describe(const SandboxInfo& info, double born);
  Tenant::Claim ClaimOf(const Tenant& tenant, double now) const;
  int64_t RoomNeededBy(const Tenant& tenant) const;
  int64_t Reserve() const;
  // Empty if it may start.
  std::string Obstacle(const Tenant& tenant) const;
  Ticket Register(Tenant tenant);
  void Count(const Tenant& tenant, int sign);
  Result<> Measure();
  void Recount();
  void Dispatch();

  Backend& backend_;
  const Settings& settings_;
  Forecasts forecasts_;
  std::list<Tenant> tenants_;
  std::array<std::list<Applicant*>, 2> queues_;  // By Tenant::latency, like the next.
  std::array<double, 2> claimed_cpus_{};
  int64_t claimed_memory_ = 0;
  int64_t learned_memory_ = 0;
  NodeMemory memory_;
  double reviewed_at_ = 0;
  double counted_at_ = 0;
  double measured_at_ = 0;
  double short_at_ = 0;
  uint64_t serials_ = 0;
  Condition work_;
};

}  // namespace dsec::node
