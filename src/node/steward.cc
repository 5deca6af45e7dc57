#include "node/steward.h"

#include <algorithm>

#include "base/clock.h"
#include "base/log.h"
#include "node/reclaiming.h"

namespace dsec::node {
namespace {

using Boxes = std::vector<std::shared_ptr<Sandbox>>;

constexpr const char* kForecast = "forecast";  // A kind of record in the store.
constexpr double kKeepForecasts = 30 * 86400;

template <typename Wanted>
Boxes Choose(Host& host, Wanted wanted) {
  Boxes chosen;
  for (const Tenant& tenant : host.admission.Tenants()) {
    if (!wanted(tenant)) continue;
    if (auto box = tenant.box.lock(); box && Alive(*box)) chosen.push_back(std::move(box));
  }
  return chosen;
}

bool IsIdle(const Sandbox& box) {
  constexpr double kBarelyRunning = 0.02;
  constexpr double kLeastRest = 1;
  if (!Alive(box) || !box.place.ticket) return false;
  return Paused(box) || (box.uses == 0 && SteadyTime() - box.idle_since >= kLeastRest &&
                         box.place.ticket->load.CpuDemand() < kBarelyRunning);
}

// Its guest has said that no process is left, and no request has come since before `time`.
bool IsEmptySince(const Sandbox& box, double time) {
  return !IsMachine(box) && !box.layers.residents && box.uses == 0 && box.idle_since < time;
}

}  // namespace

Task<> Steward::Recover() {
  DSEC_CO_LET(auto rows, co_await host_.store.List("", kForecast));
  for (StateStore::Record& row : rows) {
    // Another can be learned.
    log::IfFailed("read a forecast",
                  host_.admission.Knowledge().Restore(row.key.name, std::move(row.value)));
  }
  co_return Ok();
}

Task<> Steward::Run() {
  Admission& admission = host_.admission;
  for (int64_t turn = 0;; ++turn) {
    const bool last = admission.Tenants().empty();
    if (last || turn % 4 == 0) log::IfFailed("store forecasts", co_await StoreForecasts());
    co_await admission.AwaitWork();
    co_await Sleep(Load::kShortestPeriod);
    log::IfFailed("measure sandboxes", co_await Sample());
    log::IfFailed("measure the node", admission.Review());
    // Without swap there is only cache to take, and the kernel does that as it needs to.
    if (admission.Memory().swap_free == 0) continue;
    if (admission.Shortfall() > 0 && !std::exchange(relieving_, true)) {
      host_.loop.Start("reclaim from idle sandboxes", Relieve());
    }
    if (host_.settings.memory.cold_after > 0 && !std::exchange(cooling_, true)) {
      host_.loop.Start("reclaim cold pages", Cool());
    }
  }
}

Task<> Steward::Sample() {
  struct Reading {
    std::string handle;
    CpuUsage cpu;
    MemoryUsage memory;
    double time = 0;  // 0 if the sandbox has gone.
    std::optional<Usage> usage;
  };
  const double start = SteadyTime();
  const Boxes due = Choose(host_, [&](const Tenant& tenant) { return tenant.load.Due(start); });
  if (due.empty()) co_return Ok();
  std::vector<Reading> readings;
  std::vector<Load> loads;
  for (const auto& box : due) {
    const Load& load = loads.emplace_back(box->place.ticket->load);
    readings.push_back({box->record.handle, {.time = load.CpuTime()}, load.Memory()});
  }
  const auto read = [&] {
    for (size_t i = 0; i < readings.size(); ++i) {
      Reading& reading = readings[i];
      const Result<CpuUsage> cpu = host_.backend.MeasureCpu(reading.handle);
      if (cpu && loads[i].WantsUsage(start, cpu->time)) {
        if (const Result<Usage> usage = host_.backend.Measure(reading.handle)) {
          reading = {"", usage->cpu, usage->memory, SteadyTime(), *usage};
          continue;
        }
      }
      // What has not run has not grown, and this is the costlier figure.
      const Result<MemoryUsage> memory = cpu && cpu->time != reading.cpu.time
                                             ? host_.backend.MeasureMemory(reading.handle)
                                             : reading.memory;
      if (cpu && memory) reading = {"", *cpu, *memory, SteadyTime()};
    }
    return Ok();
  };
  DSEC_CO_TRY(co_await host_.gauges.Run(read));
  for (size_t i = 0; i < due.size(); ++i) {
    Tenant* const tenant = due[i]->place.ticket.get();
    const auto& [handle, cpu, memory, time, usage] = readings[i];
    if (tenant == nullptr || time == 0) continue;
    tenant->load.Note(time, cpu, memory, !tenant->complete && !tenant->paused);
    if (usage) tenant->load.NoteUsage(time, *usage);
    host_.admission.Learn(*tenant);
    if (IsEmptySince(*due[i], start) && tenant->load.CpuDemand() == 0) {
      const double trusted_at = time + host_.settings.memory.trust_after - tenant->load.Age(time);
      tenant->load.Rest(tenant->complete || tenant->paused ? kForever : trusted_at);
    }
    NoteSwap(*due[i], memory.swap);
    due[i]->drained &= memory.anonymous < kWorthTaking;
  }
  co_return Ok();
}

Task<> Steward::StoreForecasts() {
  auto changes = host_.admission.Knowledge().TakeChanges();
  constexpr size_t kWritesInATurn = 256;
  for (size_t writes = 0; auto& [name, value] : changes) {
    if (++writes % kWritesInATurn == 0) co_await Sleep(0);
    const StateStore::Key key{name.substr(0, name.find('\0')), kForecast, name};
    if (value.empty()) {
      DSEC_CO_TRY(co_await host_.store.Delete(key));
    } else {
      DSEC_CO_TRY(co_await host_.store.Put(key, std::move(value), kKeepForecasts));
    }
  }
  co_return Ok();
}

// The longest idle go first. None is frozen, and a request cuts its turn short.
Task<> Steward::Relieve() {
  Boxes idle = Choose(
      host_, [](const Tenant& tenant) { return tenant.load.Memory().anonymous >= kWorthTaking; });
  std::erase_if(idle, [](const auto& box) { return box->drained || !IsIdle(*box); });
  std::ranges::sort(idle, {},
                    [](const auto& box) { return std::pair(!Paused(*box), box->idle_since); });
  for (const auto& box : idle) {
    if (host_.admission.Shortfall() == 0) break;
    if (!IsIdle(*box)) continue;
    const Result<Reclaimed> taken = co_await Reclaim(box, kAllMemory);
    if (!taken && Alive(*box)) log::IfFailed("reclaim from an idle sandbox", Fail(taken.error()));
    if (SteadyTime() - host_.admission.ReviewedAt() > Load::kShortestPeriod / 5) {
      log::IfFailed("measure the node", host_.admission.Review());
    }
  }
  relieving_ = false;
  co_return Ok();
}

// The kernel's order of eviction finds the cold pages. A sandbox that waits for memory has none.
Task<> Steward::Cool() {
  constexpr int64_t kWorthCooling = 8 << 20;
  constexpr double kMostPressure = 0.001;
  const MemorySettings& settings = host_.settings.memory;
  const double start = SteadyTime();
  const Boxes due = Choose(host_, [&](const Tenant& tenant) {
    return !tenant.paused && start - tenant.cooled_at >= settings.cold_after &&
           tenant.load.Memory().anonymous >= kWorthCooling;
  });
  for (const auto& box : due) {
    if (!box->place.ticket) continue;
    box->place.ticket->cooled_at = SteadyTime();
    const auto measure = [&, handle = box->record.handle] { return host_.backend.Measure(handle); };
    const Result<Usage> usage = co_await host_.reclaimers.Run(measure);
    if (!usage || usage->pressure.memory > kMostPressure) continue;
    const double share = settings.cold_share * static_cast<double>(usage->memory.resident);
    const Result<Reclaimed> taken = co_await Reclaim(box, static_cast<int64_t>(share));
    if (!taken && Alive(*box)) log::IfFailed("reclaim cold pages", Fail(taken.error()));
  }
  cooling_ = false;
  co_return Ok();
}

}  // namespace dsec::node
