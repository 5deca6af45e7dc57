#include <algorithm>
#include <utility>

#include "base/clock.h"
#include "node/link.h"
#include "node/pausing.h"
#include "node/reclaiming.h"
#include "node/sandboxes.h"

// The part of Sandboxes that pauses and stops them when their time has come. Deadlines are on the
// steady clock.
namespace dsec::node {
namespace {

double FromWallTime(double time) { return SteadyTime() + (time - WallTime()); }

bool IsHeld(const Sandbox& sandbox) { return sandbox.record.info.paused_by > Pauser::kIdle; }

double LifetimeEnd(const Sandbox& sandbox) {
  const SandboxInfo& info = sandbox.record.info;
  return FromWallTime(info.created_at) + info.max_lifetime.value_or(kForever);
}

double DeadlineDue(const Sandbox& sandbox) {
  return FromWallTime(Paused(sandbox) ? kForever
                                      : sandbox.record.info.deadline_at.value_or(kForever));
}

double NextDeadline(const Sandbox& sandbox) {
  return sandbox.overdue ? kForever : DeadlineDue(sandbox);
}

double HoldEnd(const Sandbox& sandbox) {
  const double keep = sandbox.host.settings.sandbox.keep_paused;
  if (!IsHeld(sandbox) || keep == 0) return kForever;
  return FromWallTime(sandbox.record.info.paused_at.value_or(0)) + keep;
}

double IdleFor(const Sandbox& sandbox, std::optional<double> seconds) {
  if (sandbox.uses > 0 || IsHeld(sandbox) || sandbox.retiring) return kForever;
  return sandbox.idle_since + seconds.value_or(kForever);
}

double StopDue(const Sandbox& sandbox) { return IdleFor(sandbox, sandbox.record.info.stop_after); }

double PauseDue(const Sandbox& sandbox) {
  return Paused(sandbox) ? kForever : IdleFor(sandbox, sandbox.record.info.pause_after);
}

}  // namespace

void Sandboxes::Schedule(const Sandbox& sandbox) {
  const double due = std::min({LifetimeEnd(sandbox), NextDeadline(sandbox), HoldEnd(sandbox),
                               StopDue(sandbox), PauseDue(sandbox)});
  if (!Alive(sandbox) || due >= next_expiry_) return;
  next_expiry_ = due;
  expiry_moved_.NotifyAll();
}

Task<SandboxInfo> Sandboxes::SetDeadline(SandboxRef ref, double seconds) {
  if (!(seconds >= 0)) co_return Fail(Code::kInvalidArgument, "seconds must not be negative");
  DSEC_CO_LET(const std::shared_ptr<Sandbox> sandbox, co_await Look(std::move(ref)));
  // Nothing may build on a deadline that is then taken back.
  DSEC_CO_LET(const Gate::Pass turn, co_await sandbox->pause_turn.Enter(kForever));
  if (!Alive(*sandbox)) co_return Ended(sandbox->record.info);
  std::optional<double>& deadline_at = sandbox->record.info.deadline_at;
  const std::optional<double> earlier = std::exchange(deadline_at, DeadlineIn(seconds));
  const SandboxInfo info = sandbox->record.info;
  const Result<> stored = co_await Remember(*sandbox);
  if (!stored) deadline_at = earlier;
  Schedule(*sandbox);
  if (stored) co_return info;
  host_.on_changed(*sandbox);
  co_return Fail(stored.error());
}

// One timer serves all sandboxes. Deadlines mostly move later, so it looks only when one may be
// due.
Task<> Sandboxes::Expire() {
  constexpr double kLeastPause = 0.05;
  while (true) {
    const bool moved =
        co_await expiry_moved_.Wait(std::max(next_expiry_ - SteadyTime(), kLeastPause));
    if (moved && next_expiry_ > SteadyTime()) continue;
    next_expiry_ = kForever;
    const double now = SteadyTime();
    for (const auto& [id, sandbox] : live_) {
      if (!Alive(*sandbox)) continue;
      if (LifetimeEnd(*sandbox) <= now) {
        EndSoon(*sandbox, SandboxState::kStopped, "it reached max_lifetime");
      } else if (NextDeadline(*sandbox) <= now && sandbox->record.info.pause_at_deadline) {
        sandbox->overdue = true;
        host_.loop.Start("pause a sandbox at its deadline", PauseAtDeadline(sandbox));
      } else if (NextDeadline(*sandbox) <= now) {
        EndSoon(*sandbox, SandboxState::kStopped, "it reached its deadline");
      } else if (HoldEnd(*sandbox) <= now) {
        EndSoon(*sandbox, SandboxState::kStopped, "it was paused for sandbox.keep_paused");
      } else if (std::min(StopDue(*sandbox), PauseDue(*sandbox)) <= now) {
        sandbox->retiring = true;
        host_.loop.Start("retire an idle sandbox", RetireIfIdle(sandbox));
      }
      Schedule(*sandbox);
    }
  }
}

// The caller asked for this pause, so it is not idle time. Resuming clears the deadline.
Task<> Sandboxes::PauseAtDeadline(std::shared_ptr<Sandbox> sandbox) {
  constexpr double kBeforeRetry = 1;
  const std::function<bool()> due = [&] { return DeadlineDue(*sandbox) <= SteadyTime(); };
  const Result<> paused = co_await Pause(sandbox, Pauser::kCaller, due);
  if (!paused) co_await Sleep(kBeforeRetry);
  sandbox->overdue = false;
  if (!Alive(*sandbox)) co_return Ok();
  ReclaimLater(sandbox);
  Schedule(*sandbox);
  co_return paused;
}

// After a restart, only the guest knows of a foreground command whose caller has not come back.
Task<> Sandboxes::RetireIfIdle(std::shared_ptr<Sandbox> sandbox) {
  const Message request(Kind::kStatus);
  const Result<Message> status = co_await Link::Ask(*sandbox, request);
  sandbox->retiring = false;
  const std::function<bool()> due = [&] { return PauseDue(*sandbox) <= SteadyTime(); };
  Result<> paused;
  if (status && status->Has(Tag::kBusy) && !Paused(*sandbox)) {
    sandbox->idle_since = SteadyTime();
  } else if (Alive(*sandbox) && StopDue(*sandbox) <= SteadyTime()) {
    EndSoon(*sandbox, SandboxState::kStopped, "it was idle for stop_after");
  } else if (Alive(*sandbox)) {
    paused = co_await Pause(sandbox, Pauser::kIdle, due);
    ReclaimLater(sandbox);
  }
  Schedule(*sandbox);
  co_return paused;
}

}  // namespace dsec::node
