#include "node/stats.h"

#include <algorithm>

#include "base/clock.h"

namespace dsec::node {
namespace {

void Include(Stats& stats, const Sandbox& box, const Usage& usage, double measured_at) {
  const Limits& limits = box.record.info.limits;
  ++(Paused(box) ? stats.paused : stats.running);
  stats.cpu_limit += limits.cpus;
  stats.memory_limit += limits.memory_mb << 20;
  stats.disk_limit += limits.disk_mb << 20;
  if (box.place.ticket && !Paused(box)) {
    stats.cpu_use += box.place.ticket->load.CpuUse(measured_at, usage.cpu.time);
  }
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

}  // namespace

Task<Stats> Measure(Host& host, std::vector<std::shared_ptr<Sandbox>> boxes) {
  std::vector<std::pair<Result<Usage>, double>> readings;
  // A handle never changes.
  const auto read = [&] {
    for (const auto& box : boxes) {
      readings.emplace_back(host.backend.Measure(box->record.handle), SteadyTime());
    }
    return Ok();
  };
  DSEC_CO_TRY(co_await host.gauges.Run(read));
  Stats stats;
  for (size_t i = 0; i < boxes.size(); ++i) {
    if (!Alive(*boxes[i])) continue;
    const auto& [usage, time] = readings[i];
    if (!usage) co_return Fail("measure sandbox " + boxes[i]->record.info.id, usage.error());
    Include(stats, *boxes[i], *usage, time);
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
                            std::string name) {
  DSEC_CO_LET(Stats stats, co_await Measure(host, std::move(boxes)));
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
