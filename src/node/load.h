#pragma once

#include <cstdint>

#include "model/usage.h"

namespace dsec::node {

// What one sandbox has been seen to use, and when to look again. Times are on the steady clock.
class Load {
 public:
  static constexpr double kShortestPeriod = 0.25;

  explicit Load(double born) : born_(born), due_(born + kShortestPeriod) {
    previous_.time = latest_.time = window_.start = born;
  }

  // The less it does, the rarer the looks. They stay frequent while it is `new`.
  void Note(double now, CpuUsage cpu, const MemoryUsage& memory, bool is_new);
  void NoteMemory(const MemoryUsage& memory) { recent_.memory = memory_ = memory; }
  // A reading of everything, which is rarer, and only for statistics.
  void NoteUsage(double now, const Usage& usage);
  double UsageAt() const { return usage_at_; }
  // Whether that is too old, for a sandbox whose CPU time is now this.
  bool WantsUsage(double now, double cpu_time) const;
  // Each figure as it was last read.
  Usage Recent(double now) const;
  // It has no process, and so cannot change before it is stirred. The next look comes when it is
  // `wanted`, or for statistics.
  void Rest(double wanted);
  // It has been given something to do.
  void Stir(double now);
  bool Due(double now) const { return now >= due_; }

  double Age(double now) const { return now - born_; }
  double CpuTime() const { return latest_.cpu.time; }
  const MemoryUsage& Memory() const { return memory_; }
  // What it holds now, or the most that it has held for a second. Shorter peaks of many sandboxes
  // do not add up.
  int64_t Size() const;
  // Its age when that last grew by a good part.
  double GrewAt() const { return grew_at_; }

  // In CPUs, lately: what it used or waited for, and what it used up to a newer reading.
  double CpuDemand() const;
  double CpuUse(double now, double cpu_time) const;
  double LastCpuUse() const { return CpuUse(latest_.time, latest_.cpu.time); }

  static bool Outgrows(int64_t size, int64_t earlier) {
    return size > earlier + (earlier / 10) + (4 << 20);
  }

 private:
  struct Reading {
    double time = 0;
    CpuUsage cpu;
  };
  struct Window {
    double start = 0;
    int64_t least = 0;
  };

  double born_;
  double due_;
  double period_ = kShortestPeriod;
  Reading previous_;
  Reading latest_;
  MemoryUsage memory_;
  Usage recent_;
  double usage_at_ = 0;
  double cpu_time_at_usage_ = -1;
  Window window_;
  int64_t held_ = 0;
  int64_t grown_to_ = 0;
  double grew_at_ = 0;
};

}  // namespace dsec::node
