#include "node/stats.h"

#include <algorithm>
#include <map>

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

Stats WithOvercommit(Stats stats, const Limits& node) {
  const auto ratio = [](int64_t bytes, int64_t megabytes) {
    return static_cast<double>(bytes) / static_cast<double>(megabytes << 20);
  };
  stats.overcommit = {stats.cpu_limit / node.cpus, ratio(stats.memory_limit, node.memory_mb),
                      ratio(stats.disk_limit, node.disk_mb)};
  return stats;
}

}  // namespace

Task<Stats> Measure(Host& host, std::vector<std::shared_ptr<Sandbox>> boxes) {
  std::vector<std::pair<Result<Usage>, double>> readings;
  // A handle never changes.
  const auto read = [&] {
    for (const auto& box : boxes) {
      Result<Usage> usage = host.backend.Measure(box->record.handle);
      readings.emplace_back(std::move(usage), SteadyTime());
    }
    return Ok();
  };
  DSEC_CO_TRY(co_await host.gauges.Run(read));
  Stats stats;
  for (size_t i = 0; i < boxes.size(); ++i) {
    const Sandbox& box = *boxes[i];
    if (!Alive(box) || !box.place.ticket) continue;
    const auto& [usage, time] = readings[i];
    if (!usage) co_return Fail("measure sandbox " + box.record.info.id, usage.error());
    Load& load = box.place.ticket->load;
    load.NoteUsage(time, *usage);
    Include(stats, box, *usage, load.CpuUse(time, usage->cpu.time));
  }
  co_return WithOvercommit(stats, host.backend.Capacity());
}

// In one pass, since with thousands the time goes into fetching them from memory.
Task<Stats> Survey(Sandboxes& sandboxes, JobRef job, bool exact) {
  constexpr size_t kFew = 16;
  constexpr size_t kRefreshed = 4;
  Host& host = sandboxes.GetHost();
  const double now = SteadyTime();
  Stats recent;
  std::vector<std::shared_ptr<Sandbox>> to_read;
  std::multimap<double, std::shared_ptr<Sandbox>> stalest;
  sandboxes.VisitListed(job.caller, [&](const std::shared_ptr<Sandbox>& box) {
    if (!Alive(*box) || !box->place.ticket) return;
    if (!job.name.empty() && box->record.info.job != job.name) return;
    const Load& load = box->place.ticket->load;
    Include(recent, *box, load.Recent(now), load.LastCpuUse());
    if (exact || to_read.size() <= kFew) to_read.push_back(box);
    if (stalest.size() == kRefreshed && load.UsageAt() >= stalest.rbegin()->first) return;
    stalest.emplace(load.UsageAt(), box);
    if (stalest.size() > kRefreshed) stalest.erase(std::prev(stalest.end()));
  });
  if (exact || to_read.size() <= kFew) co_return co_await Measure(host, std::move(to_read));
  // For the next time. The kernel takes an idle sandbox's memory without the node's knowing.
  to_read.clear();
  for (const auto& [time, box] : stalest) to_read.push_back(box);
  DSEC_CO_TRY(co_await Measure(host, std::move(to_read)));
  co_return WithOvercommit(recent, host.backend.Capacity());
}

Task<Stats> SurveyWithNode(Sandboxes& sandboxes, Caller caller, bool exact) {
  Host& host = sandboxes.GetHost();
  const JobRef all{std::move(caller)};
  DSEC_CO_LET(Stats stats, co_await Survey(sandboxes, all, exact));
  DSEC_CO_LET(const NodeUsage usage, host.backend.MeasureNode());
  const Limits capacity = host.backend.Capacity();
  stats.usage.pressure = usage.pressure;
  stats.node = NodeStats{.name = sandboxes.Name(),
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
