#include "node/load.h"

#include <algorithm>
#include <cmath>

namespace dsec::node {
namespace {

constexpr double kLongestPeriod = 300;
constexpr double kUsagePeriod = 5;

int64_t Footprint(const MemoryUsage& memory) {
  return std::max(memory.resident - memory.cache, memory.anonymous) + memory.swap;
}

}  // namespace

void Load::Note(double now, CpuUsage cpu, const MemoryUsage& memory, bool is_new) {
  if (cpu.time > recent_.cpu.time) {
    recent_.cpu = cpu;
    recent_.memory = memory;
  }
  previous_ = latest_;
  latest_ = {now, cpu};
  memory_ = memory;
  const int64_t size = Footprint(memory);
  window_.least = std::min(window_.least, size);
  if (now - window_.start >= 1) {
    held_ = std::max(held_, window_.least);
    window_ = {now, size};
  }
  const bool grew = Outgrows(size, grown_to_);
  if (grew) {
    grown_to_ = size;
    grew_at_ = Age(now);
  }
  constexpr double kQuiet = 0.01;
  const double demand = CpuDemand();
  double longest = demand == 0 ? kLongestPeriod : 30;
  if (demand >= kQuiet || is_new) longest = is_new ? 1 : 2;
  period_ = grew ? kShortestPeriod : std::min(period_ * 2, longest);
  due_ = now + period_;
}

void Load::NoteUsage(double now, const Usage& usage) {
  recent_ = usage;
  usage_at_ = now;
  cpu_time_at_usage_ = usage.cpu.time;
}

bool Load::WantsUsage(double now, double cpu_time) const {
  return cpu_time != cpu_time_at_usage_ && now - std::max(usage_at_, born_) >= kUsagePeriod;
}

// Pressure fades as the kernel's average does while nothing waits.
Usage Load::Recent(double now) const {
  constexpr double kPressureWindow = 10;
  Usage usage = recent_;
  for (double* share : {&usage.pressure.cpu, &usage.pressure.memory, &usage.pressure.io}) {
    if (*share > 0) *share *= std::exp((usage_at_ - now) / kPressureWindow);
  }
  return usage;
}

void Load::Rest(double wanted) {
  if (CpuTime() != cpu_time_at_usage_) {
    wanted = std::min(wanted, std::max(usage_at_, born_) + kUsagePeriod);
  }
  due_ = std::clamp(wanted, due_, latest_.time + kLongestPeriod);
}

void Load::Stir(double now) {
  period_ = kShortestPeriod;
  due_ = std::min(due_, now + (2 * kShortestPeriod));
}

int64_t Load::Size() const { return std::max(held_, Footprint(memory_)); }

double Load::CpuDemand() const {
  const double wanted =
      (latest_.cpu.time - previous_.cpu.time) + (latest_.cpu.waited - previous_.cpu.waited);
  return wanted / std::max(latest_.time - previous_.time, kShortestPeriod);
}

double Load::CpuUse(double now, double cpu_time) const {
  const Reading& since = now - latest_.time >= 1 ? latest_ : previous_;
  return std::max(cpu_time - since.cpu.time, 0.0) / std::max(now - since.time, kShortestPeriod);
}

}  // namespace dsec::node
