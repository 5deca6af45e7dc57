#pragma once

#include <cstdint>
#include <optional>

#include "base/fd.h"
#include "base/message.h"
#include "base/oom_counter.h"
#include "guest/poller.h"

namespace dsec::guest {

// Reads the sandbox's counters, to tell afterwards why a command was killed or slow.
struct Meter {
  struct Reading {
    double time = 0;
    double steady_time = 0;
    OomCounter::Kills kills;
    double waited = 0;   // Something could run, and nothing did.
    double excused = 0;  // The sandbox's own doing: its CPU limit, and the guest's work for it.
    double io_waited = 0;
    double memory_waited = 0;
  };

  // The clock of timeouts and durations. It stands still while the commands are frozen.
  double Now() const;
  // When it will show `time`, on the steady clock; infinite while it stands still.
  double SteadyTimeAt(double time) const;
  void StopClock() { stopped_at = Now(); }
  void StartClock();

  Reading Read();
  void Watch(Poller& poller);
  // Adds the times, the stall and any out-of-memory kill to a kResult.
  void Explain(const Reading& start, bool killed_by_guest, Message& result);

  OomCounter oom;
  // Cgroup files, of v1 or v2.
  Fd throttle;
  Fd pressure;     // Absent if the kernel keeps no pressure figures.
  Fd io_pressure;  // Likewise, both.
  Fd memory_pressure;

  // The kernel counts kills for the whole sandbox, so each may explain only one command's death.
  int64_t explained_kills = 0;

  double lag = 0;  // Behind the steady clock.
  std::optional<double> stopped_at;
};

}  // namespace dsec::guest
