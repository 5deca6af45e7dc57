#include "node/pausing.h"

#include <fmt/format.h>

#include "base/clock.h"
#include "base/json_text.h"
#include "base/log.h"
#include "node/link.h"
#include "node/operations.h"
#include "node/reclaiming.h"

namespace dsec::node {
namespace {

using Mark = Journal::Mark;

// Unset for running.
void SetPauser(Sandbox& box, std::optional<Pauser> pauser) {
  if (!Alive(box)) return;
  SandboxInfo& info = box.record.info;
  const double now = SteadyTime();
  box.paused_before = TimePaused(box);
  box.paused_since = now;
  box.drained = false;
  // The time for which it was held is not idle time.
  if (!pauser) box.idle_since = now;
  info.state = pauser ? SandboxState::kPaused : SandboxState::kRunning;
  info.paused_by = pauser;
  info.paused_at = pauser ? std::optional(Tidy(WallTime())) : std::nullopt;
  if (box.place.ticket) {
    box.place.ticket->paused = pauser.has_value();
    box.place.ticket->load.Stir(now);
    if (!pauser) box.place.ticket->resumed_at = now;
  }
  box.host.on_deadlines_moved(box);
}

// A deadline that has passed in the pause is void.
void SetRunning(Sandbox& box, Mark how) {
  if (how != Mark::kResumedBeforeDeadline) box.record.info.deadline_at.reset();
  SetPauser(box, std::nullopt);
}

Task<> Tell(Sandbox& box, Kind kind) {
  const Message request(kind);
  DSEC_CO_TRY(co_await Link::Ask(box, request));
  co_return Alive(box) ? Ok() : Ended(box.record.info);
}

}  // namespace

Task<> Pause(std::shared_ptr<Sandbox> box, Pauser pauser, std::function<bool()> wanted) {
  DSEC_CO_LET(const Gate::Pass turn, co_await box->pause_turn.Enter(kForever));
  if (!Alive(*box)) co_return Ended(box->record.info);
  const std::optional<Pauser> earlier = box->record.info.paused_by;
  if (wanted && !wanted()) co_return Ok();
  // The guest is told in any case: the earlier pause may have failed halfway.
  if (earlier >= pauser) co_return co_await Tell(*box, Kind::kPause);
  SetPauser(*box, pauser);
  Result<> stored = co_await Remember(*box);
  if (stored) stored = box->journal.SetMark(Mark::kNone);
  if (!stored) {
    SetPauser(*box, earlier);
    box->host.on_changed(*box);
    co_return stored;
  }
  DSEC_CO_TRY(co_await Tell(*box, Kind::kPause));
  const Operation operation = DescribePause(pauser);
  co_await box->journal.Note(operation);
  co_return Ok();
}

Task<> Resume(std::shared_ptr<Sandbox> box, std::function<bool()> wanted) {
  DSEC_CO_LET(const Gate::Pass turn, co_await box->pause_turn.Enter(kForever));
  if (!Alive(*box)) co_return Ended(box->record.info);
  if (!Paused(*box) || (wanted && !wanted())) co_return Ok();
  Wake(*box);
  DSEC_CO_TRY(co_await Tell(*box, Kind::kResume));
  const Operation operation = DescribeResume();
  co_await box->journal.Note(operation);
  const bool in_time = WallTime() < box->record.info.deadline_at.value_or(kForever);
  const Mark how = in_time ? Mark::kResumedBeforeDeadline : Mark::kResumed;
  SetRunning(*box, how);
  if (!Alive(*box)) co_return Ended(box->record.info);
  const Result<> stored = co_await Remember(*box);
  if (stored) co_return Ok();
  box->host.on_changed(*box);
  co_return box->journal.SetMark(how) ? Ok() : stored;
}

void RecoverResume(Sandbox& box) {
  const Mark how = Paused(box) ? box.journal.ReadMark() : Mark::kNone;
  if (how == Mark::kNone) return;
  SetRunning(box, how);
  box.host.on_changed(box);
}

Task<PauseReport> PauseAndReclaim(std::shared_ptr<Sandbox> box) {
  DSEC_CO_TRY(co_await Pause(box, Pauser::kCaller));
  DSEC_CO_LET(const Reclaimed taken, co_await Reclaim(box, Paused(*box) ? kAllMemory : 0));
  DSEC_CO_LET(const NodeMemory node, box->host.backend.MeasureNodeMemory());
  const auto& [before, after] = taken;
  std::string why = Paused(*box) ? LackOfSwap(node) : "the sandbox was resumed meanwhile";
  if (IsMachine(*box) && after.anonymous < kWorthTaking) why.clear();  // It is on disk.
  if (why.empty() && after.anonymous >= kWorthTaking) why = "the kernel would not swap it out";
  PauseReport report{.sandbox = box->record.info,
                     .reclaimed = std::max<int64_t>(before.resident - after.resident, 0),
                     .left = after.resident,
                     .swapped = after.swap};
  if (!why.empty()) {
    report.not_reclaimed = fmt::format("{:.1f} MiB of its processes' memory stays: {}",
                                       static_cast<double>(after.anonymous) / (1 << 20), why);
  }
  co_return report;
}

Task<> CompletePause(std::shared_ptr<Sandbox> box) {
  const std::function<bool()> still_paused = [&] { return Paused(*box); };
  DSEC_CO_TRY(co_await Pause(box, Pauser::kIdle, still_paused));
  ReclaimLater(box);
  co_return Ok();
}

}  // namespace dsec::node
