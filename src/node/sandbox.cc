#include "node/sandbox.h"

#include <fmt/format.h>

#include <cmath>

#include "base/clock.h"
#include "base/json_text.h"

namespace dsec::node {

Failure Ended(const SandboxInfo& info) {
  return Fail(info.state == SandboxState::kLost ? Code::kSandboxLost : Code::kSandboxStopped,
              fmt::format("sandbox {} is {}: {}", info.id, NameOf(info.state), info.reason));
}

std::optional<double> DeadlineIn(double seconds) {
  const double time = Tidy(WallTime() + seconds);
  return std::isfinite(time) ? std::optional(time) : std::nullopt;
}

double TimePaused(const Sandbox& sandbox) {
  return sandbox.paused_before + (Paused(sandbox) ? SteadyTime() - sandbox.paused_since : 0);
}

void Wake(Sandbox& sandbox) {
  ++sandbox.entries;
  sandbox.drained = false;
  if (sandbox.reclaiming != nullptr) sandbox.reclaiming->cancelled = true;
  if (sandbox.place.ticket) sandbox.place.ticket->load.Stir(SteadyTime());
}

Task<> Remember(const Sandbox& sandbox) {
  const SandboxInfo& info = sandbox.record.info;
  return sandbox.host.store.Put({info.project, kLive, info.id}, EncodeRecord(sandbox.record),
                                std::nullopt);
}

Use::Use(std::shared_ptr<Sandbox> sandbox, bool by_worker, std::shared_ptr<Sandbox> worker)
    : sandbox_(std::move(sandbox)), by_worker_(by_worker), worker_(std::move(worker)) {
  ++sandbox_->uses;
  if (by_worker_) ++sandbox_->worker_uses;
  if (worker_) ++worker_->uses;
}

Use::~Use() {
  if (by_worker_) --sandbox_->worker_uses;
  for (Sandbox* used : {sandbox_.get(), worker_.get()}) {
    if (used == nullptr || --used->uses > 0) continue;
    used->idle_since = SteadyTime();
    if (used->place.ticket) used->place.ticket->load.Stir(used->idle_since);
    used->host.on_deadlines_moved(*used);
  }
}

}  // namespace dsec::node
