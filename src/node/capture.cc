#include "node/capture.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/clock.h"
#include "base/log.h"
#include "node/link.h"

namespace dsec::node {
namespace {

// The sandbox stays frozen until the result is dropped. A process that waits in the kernel, as for
// a slow layer, cannot be frozen and may be halfway through a write. The others run between tries.
Task<std::unique_ptr<Link>> Freeze(Sandbox& box, bool memory) {
  constexpr double kLongestTry = 8;
  const double patience = box.host.settings.server.queue_timeout;
  const double deadline = SteadyTime() + patience;
  Message request(Kind::kFreeze);
  request.AddFlag(Tag::kWithMemory, memory);
  // A virtual machine can always be stopped, but saving it takes time.
  constexpr double kSavePatience = 900;
  for (double seconds = IsMachine(box) ? kSavePatience : 0.5;;
       seconds = std::min(seconds * 2, kLongestTry)) {
    DSEC_CO_LET(std::unique_ptr<Link> link, co_await Link::Open(box, request));
    DSEC_CO_LET(const std::optional<Message> answer, co_await link->Poll(seconds));
    if (answer && answer->Is(Kind::kError)) co_return Fail(wire::DecodeError(*answer));
    if (answer) co_return link;
    link.reset();
    if (SteadyTime() >= deadline) break;
    co_await Sleep(seconds / 2);
  }
  co_return Fail(Code::kStalled,
                 fmt::format("the sandbox could not be frozen within {} s: one of its processes "
                             "is waiting for a layer or a disk",
                             patience));
}

// A stop removes the disk, and a guest that died no longer vouches for the freeze.
Result<> CheckCaptured(Sandbox& box, const LayerGuard& guard) {
  if (Alive(box) && !box.host.backend.Alive(box.record.handle)) box.host.on_lost(box);
  if (!Alive(box)) return Ended(box.record.info);
  return guard.Check();
}

}  // namespace

Task<std::shared_ptr<const Snapshot>> Capture(Use box, bool memory) {
  // Files that a failed read of a layer may have harmed are not passed on as whole.
  DSEC_CO_LET(const auto guard, LayerGuard::Open(*box));
  DSEC_CO_LET(const std::unique_ptr<Link> frozen, co_await Freeze(*box, memory));
  const double start = SteadyTime();
  auto snapshot = co_await box->host.backend.TakeSnapshot(box->record.handle, memory);
  DSEC_CO_TRY(CheckCaptured(*box, *guard));
  log::Debug("captured", {{"sandbox", box->record.info.id}, {"frozen", SteadyTime() - start}});
  co_return snapshot;
}

Task<std::string> StartFrom(Sandbox& source, Backend::Plan plan) {
  Backend& backend = source.host.backend;
  DSEC_CO_LET(const auto guard, LayerGuard::Open(source));
  DSEC_CO_LET(const std::unique_ptr<Link> frozen, co_await Freeze(source, false));
  const Result<std::string> handle = co_await backend.Start(std::move(plan));
  const Result<> whole = CheckCaptured(source, *guard);
  if (whole) co_return handle;
  if (handle) log::IfFailed("stop a sandbox that did not start", backend.Stop(*handle));
  co_return Fail(whole.error());
}

}  // namespace dsec::node
