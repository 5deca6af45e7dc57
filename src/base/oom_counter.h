#pragma once

#include <poll.h>

#include <cstdint>
#include <optional>
#include <utility>

#include "base/fd.h"

namespace dsec {

// Tells a cgroup's kills at its own memory limit from those of a host or an enclosing cgroup that
// ran out. The kernel counts both as one, but says how often the limit itself was beyond reclaim.
class OomCounter {
 public:
  struct Kills {
    int64_t own = 0;
    int64_t by_host = 0;
  };

  OomCounter() = default;
  // With cgroup v2, `kills` and `hits` are both memory.events. With v1, `kills` is
  // memory.oom_control, and `hits` a non-blocking eventfd on it. That also fires for every
  // ancestor, so `outer_hits` is one on the parent's.
  OomCounter(Fd kills, Fd hits, Fd outer_hits)
      : kills_(std::move(kills)), hits_(std::move(hits)), outer_hits_(std::move(outer_hits)) {}

  // Since the cgroup was made. If the limit was hit since the last reading, all kills since then
  // count as its own.
  Kills Read(double steady_time);
  // True if a further kill could count as its own without a further hit.
  bool Unsettled(double steady_time) const;

  // Takes readings of its own after a hit, or that would explain every kill until a command ends,
  // hours later. Returns when to call it again. If never, wait for the alarm and note it.
  std::optional<double> FollowUp(double steady_time);
  const Fd& Alarm() const { return hits_; }
  int AlarmEvents() const { return outer_hits_ ? POLLIN : POLLPRI; }
  void NoteAlarm(double steady_time);

 private:
  int64_t NewHits();

  Fd kills_;
  Fd hits_;
  Fd outer_hits_;
  Kills counted_;
  int64_t counted_hits_ = 0;
  int64_t outer_surplus_ = 0;  // Seen on the parent, and not yet here.
  double settled_at_ = 0;
  bool kill_due_ = false;
  // No kill has followed the last hit. That never lapses, since a workload can keep the task that
  // is about to kill from the CPU.
  bool unanswered_ = false;
  std::optional<double> follow_up_at_;
};

}  // namespace dsec
