#include "node/stats.h"

#include <algorithm>

#include "base/clock.h"

namespace dsec::node {
namespace {

void Include(Stats& stats, const Sandbox& box, const Usage& usage, double cpu_use) {
  const Limits& limits = box.record.info.limits;
  ++(Paused(box) ? stats.paused : stats.running);
  stats.cpu_limit += limits.cpus;
  stats.memory_limit += limits.memory_mb << 20;
  stats.disk_limit += limits.disk_mb << 20;
  if (!Paused(box)) stats.cpu_use += cpu_use;
  Usage& sum = stats.usage;
  sum.cpu.time += usage.cpu.time;
  sum.memory.resident += usage.memory.resident;
  sum.memory.cache += usage.memory.cache;
  sum.memory.swap += usage.memory.swap;
  sum.disk += usage.disk;
  sum.tasks += usage.tasks;
  sum.pressure = {std::max(sum.pressure.cpu, usage.pressure.cpu),
                  std::max(sum.pressure.memory, usage.pressure.memory),
                  std::max(sum.pressure.io, usage.pressure.io)};
}

// Puts those to be read now first, and returns their number. They are those read longest ago.
size_t ChooseToRead(std::vector<std::shared_ptr<Sandbox>>& boxes) {
  constexpr size_t kMostReadings = 32;
  if (boxes.size() <= kMostReadings) return boxes.size();
  // With so many, the others' figures are a few seconds old anyway.
  constexpr ptrdiff_t kReadingsAmongMany = 8;
  std::ranges::partial_sort(boxes, boxes.begin() + kReadingsAmongMany, {}, [](const auto& box) {
    return box->place.ticket ? box->place.ticket->load.UsageAt() : kForever;
  });
  return kReadingsAmongMany;
}

}  // namespace

Task<Stats> Measure(Host& host, std::vector<std::shared_ptr<Sandbox>> boxes, bool exact) {
  const size_t count = exact ? boxes.size() : ChooseToRead(boxes);
  std::vector<std::pair<Result<Usage>, double>> readings;
  // A handle never changes.
  const auto read = [&] {
    for (size_t i = 0; i < count; ++i) {
      Result<Usage> usage = host.backend.Measure(boxes[i]->record.handle);
      readings.emplace_back(std::move(usage), SteadyTime());
    }
    return Ok();
  };
  DSEC_CO_TRY(co_await host.gauges.Run(read));
  const double now = SteadyTime();
  Stats stats;
  for (size_t i = 0; i < boxes.size(); ++i) {
    const Sandbox& box = *boxes[i];
    if (!Alive(box) || !box.place.ticket) continue;
    Load& load = box.place.ticket->load;
    if (i >= count) {
      Include(stats, box, load.Recent(now), load.LastCpuUse());
      continue;
    }
    const auto& [usage, time] = readings[i];
    if (!usage) co_return Fail("measure sandbox " + box.record.info.id, usage.error());
    load.NoteUsage(time, *usage);
    Include(stats, box, *usage, load.CpuUse(time, usage->cpu.time));
  }
  const Limits node = host.backend.Capacity();
  const auto ratio = [](int64_t bytes, int64_t megabytes) {
    return static_cast<double>(bytes) / static_cast<double>(megabytes << 20);
  };
  stats.overcommit = {stats.cpu_limit / node.cpus, ratio(stats.memory_limit, node.memory_mb),
                      ratio(stats.disk_limit, node.disk_mb)};
  co_return stats;
}

Task<Stats> MeasureWithNode(Host& host, std::vector<std::shared_ptr<Sandbox>> boxes,
                            std::string name, bool exact) {
  DSEC_CO_LET(Stats stats, co_await Measure(host, std::move(boxes), exact));
  DSEC_CO_LET(const NodeUsage usage, host.backend.MeasureNode());
  const Limits capacity = host.backend.Capacity();
  stats.usage.pressure = usage.pressure;
  stats.node = NodeStats{.name = std::move(name),
                         .cpus = capacity.cpus,
                         .usage = usage,
                         .memory_expected = host.admission.Expected(),
                         .disk_total = capacity.disk_mb << 20,
                         .queued = host.admission.Queued()};
  co_return stats;
}

std::vector<LastReading> LastReadingsOf(const std::vector<std::shared_ptr<Sandbox>>& boxes) {
  std::vector<LastReading> readings;
  readings.reserve(boxes.size());
  for (const auto& box : boxes) {
    const SandboxInfo& info = box->record.info;
    const Tenant* const tenant = box->place.ticket.get();
    readings.push_back(
        {.id = info.id,
         .image = info.image,
         .job = info.job,
         .paused = Paused(*box),
         .created_at = info.created_at,
         .cpu_limit = info.limits.cpus,
         .cpu_use = tenant != nullptr && !Paused(*box) ? tenant->load.LastCpuUse() : 0,
         .memory_limit = info.limits.memory_mb << 20,
         .memory = tenant != nullptr ? tenant->load.Memory().resident : 0});
  }
  return readings;
}

}  // namespace dsec::node
