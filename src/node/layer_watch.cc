#include "node/layer_watch.h"

#include <algorithm>

#include "base/clock.h"
#include "model/layer_health.h"
#include "node/sandbox.h"

namespace dsec::node {
namespace {

MountedLayers MountsOf(const Sandbox& sandbox) {
  return sandbox.host.backend.LayersOf(sandbox.record.handle);
}

void Note(std::vector<LayerWatch::Reading>& readings, double waited) {
  constexpr size_t kMost = 64;
  if (!readings.empty() && readings.back().waited == waited) return;
  // The early ones stay, for the services that a sandbox starts with.
  if (readings.size() == kMost) readings.erase(readings.begin() + (kMost / 2));
  readings.push_back({SteadyTime(), waited});
}

}  // namespace

Result<std::unique_ptr<LayerGuard>> LayerGuard::Open(Sandbox& sandbox, bool starts) {
  constexpr double kRounding = 0.001;  // Of launched_at.
  if (!Alive(sandbox)) return Ended(sandbox.record.info);
  const MountedLayers layers = MountsOf(sandbox);
  const LayerHealth health = HealthOf(layers);
  const double launched_at = sandbox.record.launched_at;
  // After a restart, a sandbox whose own mounts are dead has none, or those of later sandboxes.
  if (health.dead || layers.size() != sandbox.record.layer_digests.size() ||
      health.mounted_at > launched_at + kRounding) {
    if (sandbox.host.backend.Alive(sandbox.record.handle)) return DeadMounts();
    sandbox.host.on_lost(sandbox);
    return Ended(sandbox.record.info);
  }
  LayerWatch& watch = sandbox.layers;
  watch.harmless_until = std::max(watch.harmless_until, launched_at - kRounding);
  if (watch.operations == 0 && !watch.residents) {
    watch.harmless_until = std::max(watch.harmless_until, health.failed_at);
  }
  if (health.failed_at > watch.harmless_until) {
    return Fail("a process in the sandbox may have been hit, so it cannot go on",
                CheckLayers(layers, watch.harmless_until).error());
  }
  Note(watch.readings, health.waited);
  return std::unique_ptr<LayerGuard>(new LayerGuard(sandbox, starts));
}

LayerGuard::LayerGuard(Sandbox& sandbox, bool starts)
    : sandbox_(sandbox),
      starts_(starts),
      first_(sandbox.layers.operations++ == 0),
      number_(++sandbox.layers.begun) {}

LayerGuard::~LayerGuard() {
  LayerWatch& watch = sandbox_.layers;
  --watch.operations;
  if (starts_ && !empty_) watch.residents = true;
  // Not after a failure, which may be why the residents are gone.
  if (watch.residents && empty_ && first_ && number_ == watch.begun && Check()) {
    watch.residents = false;
  }
}

Result<> LayerGuard::Check() const {
  return CheckLayers(MountsOf(sandbox_), sandbox_.layers.harmless_until);
}

LayerWaits LayerGuard::WaitsBetween(double begin, double end) const {
  const LayerHealth health = HealthOf(MountsOf(sandbox_));
  double before = 0;
  for (const LayerWatch::Reading& reading : sandbox_.layers.readings) {
    if (reading.time <= begin) before = reading.waited;
  }
  const double since_end = std::max(SteadyTime() - end, 0.0);
  return {.total = std::max(std::min(health.waited - before, end - begin), 0.0),
          .oldest = std::max(health.oldest - since_end, 0.0),
          .stuck = std::max(health.stuck - since_end, 0.0)};
}

}  // namespace dsec::node
