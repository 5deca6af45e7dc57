#include "backend/container/container_backend.h"

#include <fmt/format.h>
#include <sched.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <unordered_map>

#include "backend/container/carrier.h"
#include "backend/container/cells.h"
#include "backend/container/change_list.h"
#include "backend/container/gauges.h"
#include "backend/container/host_memory.h"
#include "backend/container/machine_driver.h"
#include "backend/container/reclaim.h"
#include "backend/container/sites.h"
#include "backend/container/snapshots.h"
#include "base/clock.h"
#include "base/log.h"
#include "metrics/catalog.h"

namespace dsec::container {
namespace {

using Layers = MountedLayers;

// New sandboxes wait while this many are being removed, so that clean-up cannot fall behind.
constexpr int kMaxRemovals = 64;

int CpuCount() {
  cpu_set_t cpus;
  return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : get_nprocs();
}

Result<> RefuseDisk(const Layers& layers) {
  if (layers.empty() || !IsDisk(*layers.front())) return {};
  return Fail(Code::kInvalidArgument, R"(the image is a disk, which needs the backend "vm")");
}

Failure Exiting() { return Fail(Code::kUnavailable, "the server is exiting"); }

class ContainerBackend : public Backend {
 public:
  ContainerBackend(Loop& loop, LayerMounts& mounts, const Settings& settings,
                   MachineDriver& machines)
      : loop_(loop),
        mounts_(mounts),
        machines_(machines),
        data_dir_(settings.server.data_dir),
        settings_(settings) {}

  Task<> Recover(Survivors survivors) override {
    std::set<std::string> names;
    for (const auto& [name, layers] : survivors) names.insert(name);
    DSEC_CO_LET(cells_, Cells::Open(data_dir_, settings_, names));
    DSEC_CO_TRY(SetUpHostMemory(data_dir_, settings_.memory));
    DSEC_CO_TRY(cells_->Groups().PutServerAhead());
    machines_.Open(*cells_);
    for (const auto& [name, digests] : survivors) {
      if (!cells_->Alive(name)) continue;
      // The sandbox has its own mounts; these only mark the layers as in use.
      Layers& layers = Hold(name);
      for (const std::string& digest : digests) {
        if (auto layer = mounts_.Find(digest)) layers.push_back(std::move(layer));
      }
    }
    // One is made now, so that a host that cannot run sandboxes says so at the start.
    if (held_.empty()) {
      DSEC_CO_LET(Cell first, cells_->Prepare());
      spares_.push_back(std::move(first));
      if (settings_.node.spare_cells == 0) Discard(std::exchange(spares_, {}).front().name);
    }
    Refill();
    loop_.Start("sweep up after sandboxes", KeepSweeping());
    co_return Ok();
  }

  Task<> Close() override {
    closing_ = true;
    handing_over_ = !held_.empty();
    while (preparing_ + launching_ + removing_ > 0 || !spares_.empty()) {
      for (const Cell& cell : std::exchange(spares_, {})) Discard(cell.name);
      co_await changed_.Wait();
    }
    co_return cells_->Close();
  }

  Task<std::string> Start(Plan plan) override {
    if (plan.layers.size() > jail::kMaxLayers) {
      co_return Fail(Code::kLimitExceeded,
                     fmt::format("a container can have at most {} layers", jail::kMaxLayers));
    }
    metrics::CreateSteps steps(plan.backend, !plan.origin && !plan.carry);
    DSEC_CO_LET(Layers layers, co_await mounts_.AcquireAll(plan.layers));
    steps.End("layers");
    while (removing_ >= kMaxRemovals) co_await changed_.Wait();
    if (closing_) co_return Exiting();
    const Layers source = plan.carry ? LayersOf(plan.carry->from) : Layers();
    if (plan.backend != "container") {
      DSEC_CO_LET(std::string name, co_await machines_.Start(std::move(plan), layers, source));
      steps.End("boot");
      Hold(name) = std::move(layers);
      co_return name;
    }
    DSEC_CO_TRY(RefuseDisk(layers));
    std::optional<Cell> cell;
    if (!spares_.empty() && !plan.origin && !plan.latency) {
      cell.emplace(std::move(spares_.front()));
      spares_.pop_front();
    }
    std::string name = cell ? cell->name : "";
    double cell_at = 0;
    const auto launch = [&]() -> Result<> {
      if (const auto shared = CheckShared(); !shared) {
        return Fail(Code::kOverloaded, shared.error().message);
      }
      if (!cell) {
        DSEC_LET(cell, cells_->Prepare(DiskOf(plan.origin.get()), {plan.latency}));
        name = cell->name;
      }
      cell_at = SteadyTime();
      std::vector<std::string> paths = PathsOf(layers);
      // What is carried comes on top of the limit, so that a full disk can still be graded.
      DSEC_LET(const int64_t carried,
               plan.carry
                   ? Fill(*cell, SitesFor(plan, layers, source, cells_->Pool(), plan.carry->from),
                          *plan.carry, paths)
                   : 0);
      const Limits& limits = plan.limits;
      return cells_->Launch(
          std::move(*cell), paths,
          {limits.cpus, limits.memory_mb << 20, (limits.disk_mb << 20) + carried, limits.max_tasks},
          plan.files);
    };
    if (!plan.carry) RefillSoon();  // Carrying can use the core itself.
    ++launching_;
    // A copy may take long, and must not hold up the few threads that give way.
    const bool gives_way = !latency_cells_.empty() && !plan.latency && !plan.origin && !plan.carry;
    Result<> launched = co_await (gives_way ? yielders_ : launchers_).Run(launch);
    --launching_;
    if (plan.carry) RefillSoon();
    if (closing_) {
      launched = Exiting();
      changed_.NotifyAll();
    }
    if (!launched) {
      if (!name.empty()) Discard(name);
      co_return Fail(launched.error());
    }
    steps.End("cell", cell_at);
    steps.End("launch");
    Hold(name) = std::move(layers);
    co_return name;
  }

  Result<> Stop(const std::string& handle) override {
    DSEC_TRY(cells_->Kill(handle));
    if (held_.contains(handle)) Discard(handle);
    return {};
  }

  Task<std::shared_ptr<const Snapshot>> TakeSnapshot(std::string handle, bool memory) override {
    if (HoldsMachine(handle)) return machines_.TakeSnapshot(handle, LayersOf(handle), memory);
    return snapshots_.Take(*cells_, handle, LayersOf(handle));
  }

  Task<FileChanges> ListChanges(std::string handle, StringMap laid_over,
                                ChangeQuery query) override {
    Layers layers = LayersOf(handle);
    const auto list = [&] {
      const std::string upper = cells_->Pool().PathOfDisk(handle) + "/upper";
      const Layers held = std::move(layers);  // Letting go of a layer can block.
      return container::ListChanges(OverlayToPack(upper, held, laid_over), query);
    };
    co_return co_await listers_.Run(list);
  }

  Result<Fd> Connect(const std::string& handle) override { return cells_->Connect(handle); }
  Accelerator AcceleratorOf(const std::string& handle) override {
    return HoldsMachine(handle) ? machines_.AcceleratorOf(handle) : Accelerator();
  }
  bool Alive(const std::string& handle) override { return cells_->Alive(handle); }
  Layers LayersOf(const std::string& handle) override {
    const auto found = held_.find(handle);
    return found == held_.end() ? Layers() : found->second;
  }

  Result<Fd> OpenNetworkNamespace(const std::string& handle) override {
    return cells_->OpenNetworkNamespace(handle);
  }
  SecurityEvents Denials(const std::string& handle) override {
    SecurityEvents events = cells_->Denials(handle);
    if (!HoldsMachine(handle)) return events;
    // The cell's own limits are QEMU's, not the workload's.
    std::erase_if(events, [](const SecurityEvent& event) { return event.kind == "limit_hit"; });
    std::ranges::move(machines_.Denials(handle), std::back_inserter(events));
    return events;
  }
  bool DiskIsFull(const std::string& handle) override { return cells_->Pool().AtLimit(handle); }

  Result<CpuUsage> MeasureCpu(const std::string& handle) override {
    return CpuOf(cells_->Groups().PathsOf(handle));
  }
  Result<MemoryUsage> MeasureMemory(const std::string& handle) override {
    return MemoryOf(cells_->Groups().PathsOf(handle));
  }
  Result<Usage> Measure(const std::string& handle) override {
    const jail::CgroupPaths cell = cells_->Groups().PathsOf(handle);
    Usage usage{.tasks = TasksOf(cell), .pressure = PressureOf(cell.unified + "/work")};
    DSEC_LET(usage.cpu, CpuOf(cell));
    DSEC_LET(usage.memory, MemoryOf(cell));
    DSEC_LET(usage.disk, cells_->Pool().Used(handle));
    return usage;
  }
  Result<NodeMemory> MeasureNodeMemory() override { return MemoryWithin(cells_->Groups().Root()); }
  Result<NodeUsage> MeasureNode() override {
    DSEC_LET(const NodeMemory memory, MeasureNodeMemory());
    return NodeUsage{memory, StoredInZram(data_dir_), SavedByMerging(),
                     PressureOf(cells_->Groups().Root().unified)};
  }
  Result<> Reclaim(const std::string& handle, const ReclaimOrder& order) override {
    if (HoldsMachine(handle) && !order.cancelled) DSEC_TRY(machines_.Hibernate(handle));
    return ReclaimFrom(cells_->Groups().PathsOf(handle), order);
  }

  // Safe from any thread.
  Result<> CheckShared() override {
    Result<> shared = cells_->CheckShared();
    // Past the shortage too: it takes further commits before metadata can use what data has left.
    constexpr double kReclaimFor = 3;
    if (!shared && !cells_->Pool().CheckRoom()) reclaim_until_ = SteadyTime() + kReclaimFor;
    if (SteadyTime() < reclaim_until_ && !reclaiming_.exchange(true)) {
      removers_.Post([this] {
        log::IfFailed("reclaim room in the disk pool", cells_->Pool().Reclaim());
        reclaiming_ = false;
      });
    }
    return shared;
  }

  Limits Capacity() const override {
    const jail::Resources& most = cells_->Capacity();
    return {.cpus = static_cast<double>(cpus_),
            .memory_mb = most.memory >> 20,
            .disk_mb = most.disk >> 20,
            .max_tasks = most.tasks};
  }

 private:
  // Adds a layer in memory to `paths` if the changes suit one, and else fills the disk. Blocks.
  Result<int64_t> Fill(const Cell& cell, CarrySites sites, Carry& carry,
                       std::vector<std::string>& paths) const {
    const Result<std::string> layer = cells_->Memory().Make(cell.name, cell.jail);
    if (layer && paths.size() < jail::kMaxLayers) {
      sites.target_upper = *layer;
      sites.as_layer = true;
      Result<int64_t> carried = CarryOver(carry, sites);
      if (carried) paths.push_back(*layer);
      if (carried || carried.error().code == Code::kLayerUnavailable) return carried;
      DSEC_TRY(cells_->Memory().Remove(cell.name));
    }
    sites.target_upper = cells_->Pool().PathOfDisk(cell.name) + "/upper";
    sites.as_layer = false;
    return CarryOver(carry, sites);
  }

  Layers& Hold(const std::string& name) {
    if (name.ends_with(jail::kLatencySuffix)) latency_cells_.insert(name);
    return held_[name];
  }

  void Refill() {
    while (!closing_ && std::ssize(spares_) + preparing_ < settings_.node.spare_cells) {
      ++preparing_;
      loop_.Start("prepare a spare sandbox", PrepareSpare());
    }
  }

  // Preparing takes the core and the kernel's locks that a new sandbox's first command wants, so it
  // waits a moment unless the spares run low.
  void RefillSoon() {
    if (2 * std::ssize(spares_) < settings_.node.spare_cells) return Refill();
    if (!std::exchange(refill_due_, true)) loop_.Start("prepare spare sandboxes", RefillLater());
  }

  Task<> RefillLater() {
    constexpr double kMoment = 0.01;
    co_await Sleep(kMoment);
    refill_due_ = false;
    Refill();
    co_return Ok();
  }

  Task<> PrepareSpare() {
    const auto prepare = [this] { return cells_->PrepareSpare(); };
    Result<Cell> cell = co_await (latency_cells_.empty() ? preparers_ : yielders_).Run(prepare);
    --preparing_;
    changed_.NotifyAll();
    if (!cell) co_return Fail(cell.error());
    spares_.push_back(std::move(*cell));
    co_return Ok();
  }

  void Discard(const std::string& name) {
    ++removing_;
    Layers layers = std::move(held_[name]);
    held_.erase(name);
    latency_cells_.erase(name);
    loop_.Start("remove a sandbox", Remove(name, std::move(layers)));
  }

  Task<> Remove(std::string name, Layers layers) {
    const auto remove = [&] {
      Result<> removed = cells_->Remove(name);
      layers.clear();
      return removed;
    };
    const Result<> removed = co_await removers_.Run(remove);
    --removing_;
    changed_.NotifyAll();
    co_return removed;
  }

  // It counts as one removal however much there is, so that creates do not wait for it.
  Task<> KeepSweeping() {
    constexpr double kShortestPause = 1;
    constexpr double kLongestPause = 60;
    const auto sweep = [this] { return cells_->Sweep(handing_over_); };
    for (double pause = kShortestPause; !closing_;) {
      if (cells_->NeedsSweep()) {
        ++removing_;
        const Result<> swept = co_await removers_.Run(sweep);
        --removing_;
        changed_.NotifyAll();
        log::IfFailed("remove what a sandbox left", swept);
        pause = swept ? kShortestPause : std::min(2 * pause, kLongestPause);
      }
      co_await Sleep(pause);
    }
    co_return Ok();
  }

  Loop& loop_;
  LayerMounts& mounts_;
  MachineDriver& machines_;
  const std::string data_dir_;
  const Settings settings_;
  const int cpus_ = CpuCount();
  std::unique_ptr<Cells> cells_;

  std::unordered_map<std::string, Layers> held_;
  std::set<std::string> latency_cells_;
  Snapshots snapshots_;
  std::deque<Cell> spares_;
  int preparing_ = 0;
  int launching_ = 0;
  int removing_ = 0;
  std::atomic<bool> reclaiming_ = false;
  std::atomic<double> reclaim_until_ = 0;
  bool refill_due_ = false;
  bool closing_ = false;
  std::atomic<bool> handing_over_ = false;  // Sandboxes stay, so the next server can sweep up.
  Condition changed_;

  // Apart, so that a launch never queues behind background work.
  Workers launchers_{std::clamp(2 * cpus_, 4, 32)};
  Workers preparers_{std::clamp(cpus_, 2, 8)};
  // In the place of both while a latency sandbox lives. Building a cell outweighs every workload,
  // so these leave a CPU free.
  Workers yielders_{std::clamp(cpus_ - 1, 1, 32)};
  Workers removers_{std::clamp(2 * cpus_, 4, 16)};
  Workers listers_{2};
};

}  // namespace

std::unique_ptr<Backend> MakeBackend(Loop& loop, LayerMounts& mounts, const Settings& settings,
                                     MachineDriver& machines) {
  return std::make_unique<ContainerBackend>(loop, mounts, settings, machines);
}

}  // namespace dsec::container
