#include "backend/vm/spare.h"

#include <algorithm>

#include "backend/container/sites.h"
#include "backend/vm/assembly.h"
#include "base/clock.h"
#include "base/log.h"

namespace dsec::vm {
namespace {

constexpr int kAlikeBeforeSpare = 3;
constexpr double kSpareLife = 30;
// For the last machine's first command, which wants the same cores.
constexpr double kCalm = 0.2;

bool CanStartAhead(const Backend::Plan& plan, const MountedLayers& layers) {
  return !plan.origin && !plan.carry && !plan.latency && !layers.empty() &&
         !container::IsDisk(*layers.front());
}

bool AreAlike(const Backend::Plan& one, const Backend::Plan& other) {
  const auto traits = [](const Backend::Plan& plan) {
    const auto& [cpus, memory_mb, disk_mb, max_tasks] = plan.limits;
    return std::tie(plan.backend, plan.layers, plan.files, cpus, memory_mb, disk_mb, max_tasks);
  };
  return traits(one) == traits(other);
}

// A machine may remember a read that failed.
bool ServedSince(const MountedLayers& layers, double time) {
  return std::ranges::none_of(layers, [time](const auto& layer) {
    const LayerHealth health = layer->Health();
    return health.dead || health.failed_at >= time;
  });
}

}  // namespace

boost::asio::awaitable<std::string> Spare::Take(const Backend::Plan& plan,
                                                const MountedLayers& layers, Workers& checker) {
  if (!ready_ || !CanStartAhead(plan, layers) || !AreAlike(plan, ready_->plan)) co_return "";
  Machine machine = std::move(*ready_);
  ready_.reset();
  const auto check = [&]() -> Result<> {
    if (machine.layers != layers || !ServedSince(layers, machine.started_at))
      return Fail(Code::kLayerUnavailable, "its layers have failed since it started");
    DSEC_TRY(foundry_.AllCells().CheckShared());
    return AwaitLaunchOf(foundry_.AllCells(), machine.cell, 0);
  };
  const Result<> sound = co_await checker.Run(check);
  if (sound) {
    log::Debug("spare_machine_taken");
    co_return machine.cell;
  }
  log::IfFailed("take the spare machine", sound);
  loop_.Start("remove the spare machine", Remove(std::move(machine)));
  co_return "";
}

std::shared_ptr<void> Spare::HoldOff() {
  ++holds_;
  return {this, [](Spare* spare) {
            --spare->holds_;
            spare->calm_at_ = SteadyTime() + kCalm;
            spare->changed_.NotifyAll();
          }};
}

void Spare::Note(const Backend::Plan& plan, const MountedLayers& layers) {
  const Settings& settings = foundry_.GetSettings();
  if (settings.node.spare_cells == 0 || !settings.vm.snapshots || !CanStartAhead(plan, layers))
    return;
  alike_ = AreAlike(plan, last_) ? std::min(alike_ + 1, kAlikeBeforeSpare) : 1;
  last_ = plan;
  DropWish();
  if (alike_ < kAlikeBeforeSpare || closing_) return;
  wanted_ = Machine{plan, layers};
  changed_.NotifyAll();
  if (!std::exchange(tending_, true)) loop_.Start("keep a spare machine", Tend());
}

// Letting go of a layer can block.
void Spare::DropWish() {
  if (!wanted_) return;
  background_.Post([layers = std::move(wanted_->layers)]() mutable { layers.clear(); });
  wanted_.reset();
}

Task<> Spare::Tend() {
  while (ready_ || (wanted_ && !closing_)) {
    const double now = SteadyTime();
    const double expires_at = ready_ ? ready_->started_at + kSpareLife : kForever;
    const double due_at = wanted_ && holds_ == 0 ? calm_at_ : kForever;
    if (ready_ && wanted_ && AreAlike(ready_->plan, wanted_->plan)) {
      DropWish();
    } else if (ready_ && (closing_ || now >= std::min(expires_at, due_at))) {
      Task<> removal = Remove(std::move(*ready_));
      ready_.reset();
      log::IfFailed("remove the spare machine", co_await std::move(removal));
    } else if (wanted_ && now >= due_at) {
      Task<> start = Start(std::move(*wanted_));
      wanted_.reset();
      log::IfFailed("start a spare machine", co_await std::move(start));
    } else {
      co_await changed_.Wait(std::min(expires_at, due_at) - now);
    }
  }
  tending_ = false;
  changed_.NotifyAll();
  co_return Ok();
}

Task<> Spare::Start(Machine machine) {
  const auto start = [&]() -> Result<std::string> {
    machine.started_at = SteadyTime();
    DSEC_LET(Assembly assembly, Assembly::Plan(foundry_, machine.plan, machine.layers, {}, {}));
    DSEC_LET(std::string cell, assembly.Start());
    const Result<> rehearsed = Rehearse(foundry_.AllCells(), cell);
    if (rehearsed) return cell;
    DSEC_TRY(foundry_.AllCells().Remove(cell));
    return Fail(rehearsed.error());
  };
  DSEC_CO_LET(machine.cell, co_await background_.Run(start));
  log::Debug("spare_machine_ready");
  ready_ = std::move(machine);
  co_return Ok();
}

Task<> Spare::Remove(Machine machine) {
  const auto remove = [&] {
    const MountedLayers held = std::move(machine.layers);
    return foundry_.AllCells().Remove(machine.cell);
  };
  co_return co_await background_.Run(remove);
}

// One that is still starting on a crowded node is left for the next server to remove.
boost::asio::awaitable<void> Spare::Close() {
  constexpr double kPatience = 5;
  const double deadline = SteadyTime() + kPatience;
  closing_ = true;
  changed_.NotifyAll();
  while (tending_ && SteadyTime() < deadline) co_await changed_.Wait(deadline - SteadyTime());
}

}  // namespace dsec::vm
