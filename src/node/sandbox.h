#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <unordered_map>

#include "base/loop.h"
#include "base/turns.h"
#include "model/backend.h"
#include "model/egress.h"
#include "model/local_node.h"
#include "model/settings.h"
#include "model/state_store.h"
#include "node/admission.h"
#include "node/cpu_picker.h"
#include "node/journal.h"
#include "node/layer_watch.h"
#include "node/record.h"
#include "node/troubles.h"

namespace dsec::node {

struct Sandbox;

// What all of a node's sandboxes share.
struct Host {
  Loop& loop;
  Backend& backend;
  Egress& egress;
  StateStore& store;
  Settings settings;
  CpuPicker cpus{CpuPicker::OwnCpus()};
  Workers workers{4};
  Workers relay_callers{4};
  Workers gauges{2};
  Workers reclaimers{4};
  // One at a time, which leaves the threads to those that a caller waits for.
  Gate background_reclaim{"a turn to reclaim", 1, INT64_MAX};
  Turns turns;
  Troubles troubles{backend};
  Admission admission{backend, settings};
  Allowance* allowance = nullptr;
  // Told when a sandbox's guest turns out to be gone, and when it may expire sooner.
  std::function<void(Sandbox&)> on_lost;
  std::function<void(Sandbox&)> on_deadlines_moved;
  std::function<void(Sandbox&)> on_changed;  // Has its record stored soon.
};

// A sandbox's share of its node. A grader has no ticket.
struct Place {
  Gate::Pass pass;
  Admission::Ticket ticket;
};

// A live sandbox, or an ended one that is being asked about. Idle, it holds no descriptor, timer or
// Task.
struct Sandbox {
  Host& host;
  Record record;
  Journal journal;
  Place place;
  std::optional<StringMap> secrets;             // Only the guest keeps them across a restart.
  std::unordered_map<std::string, int> asking;  // Requests in flight, by op_id.
  int uses = 0;
  int worker_uses = 0;
  int64_t entries = 0;  // Counts the requests that have used it.
  double idle_since = 0;
  bool counted = false;   // In its project's holding.
  bool retiring = false;  // It is being asked whether it is idle indeed.
  bool overdue = false;   // It is being paused for its deadline.

  Gate pause_turn{"a pause or a resume", 1, INT64_MAX};
  double paused_since = 0;   // On the steady clock.
  double paused_before = 0;  // Seconds, in all its earlier pauses.
  Backend::ReclaimOrder* reclaiming = nullptr;
  bool drained = false;   // All was reclaimed that could be, and it has not been used since.
  int64_t reclaimed = 0;  // Bytes whose return no command has been excused for yet.
  int64_t swapped = 0;    // In swap when a command last ended, or more since.

  LayerWatch layers;
  double network_applied_at = 0;  // On the steady clock.
  Gate network_turn{"the sandbox's network", 1, INT64_MAX};
  std::list<std::shared_ptr<Sandbox>> graders;  // They end with it. Null while one is launched.
};

// Running or paused.
inline bool Alive(const Sandbox& sandbox) {
  return sandbox.record.info.state <= SandboxState::kPaused;
}
inline bool Paused(const Sandbox& sandbox) {
  return sandbox.record.info.state == SandboxState::kPaused;
}
inline bool IsLatency(const Sandbox& sandbox) { return sandbox.record.info.qos == "latency"; }

inline bool IsMachine(const Sandbox& sandbox) { return sandbox.record.info.backend != "container"; }

// `seconds` from now, as a deadline_at.
std::optional<double> DeadlineIn(double seconds);

// In seconds, under this server.
double TimePaused(const Sandbox& sandbox);
// It is about to work: reclaiming ends, and its use is measured soon.
void Wake(Sandbox& sandbox);

inline constexpr const char* kLive = "sandbox";  // A kind of record in the store.
Task<> Remember(const Sandbox& sandbox);

// Why a sandbox that is not alive takes no request.
Failure Ended(const SandboxInfo& info);

// Keeps a sandbox from counting as idle.
class Use {
 public:
  // A `worker` that drives it is in use too, if it is on this node.
  explicit Use(std::shared_ptr<Sandbox> sandbox, bool by_worker = false,
               std::shared_ptr<Sandbox> worker = nullptr);
  Use(const Use& other) : Use(other.sandbox_, other.by_worker_, other.worker_) {}
  Use& operator=(const Use&) = delete;
  ~Use();

  const std::shared_ptr<Sandbox>& Shared() const { return sandbox_; }
  Sandbox& operator*() const { return *sandbox_; }
  Sandbox* operator->() const { return sandbox_.get(); }

 private:
  std::shared_ptr<Sandbox> sandbox_;
  bool by_worker_;
  std::shared_ptr<Sandbox> worker_;
};

}  // namespace dsec::node
