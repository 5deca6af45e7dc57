#include "guest/freezer.h"

#include <algorithm>

#include "base/clock.h"

namespace dsec::guest {

Result<> Freezer::Freeze() {
  asked_at_ = SteadyTime();
  if (frozen_) return {};
  DSEC_TRY(sandbox_.groups.Freeze(true));
  sandbox_.meter.StopClock();
  frozen_ = true;
  return {};
}

Result<> Freezer::ThawIfFree() {
  if (!frozen_ || paused_ || !holders_.empty()) return {};
  DSEC_TRY(sandbox_.groups.Freeze(false));
  sandbox_.meter.StartClock();
  frozen_ = false;
  unanswered_.clear();
  return {};
}

Result<> Freezer::Hold(std::shared_ptr<Connection> connection) {
  DSEC_TRY(Freeze());
  holders_.push_back(connection);
  unanswered_.push_back({std::move(connection)});
  return {};
}

// A process that is in the kernel stops before it runs any more of its own code.
Result<> Freezer::Pause(std::shared_ptr<Connection> connection) {
  constexpr double kPatience = 1;
  DSEC_TRY(Freeze());
  paused_ = true;
  unanswered_.push_back({std::move(connection), SteadyTime() + kPatience});
  return {};
}

Result<> Freezer::Resume() {
  paused_ = false;
  return ThawIfFree();
}

void Freezer::Advance(Poller& poller) {
  // The kernel's own notice comes at most every 10 ms, which is longer than most freezes. The looks
  // grow rarer, since a process must run in order to freeze, and many guests would leave it no
  // time.
  const double pause = std::clamp(2 * (SteadyTime() - asked_at_), 0.001, 0.05);
  if (!frozen_) return;
  std::erase_if(holders_, [](const auto& connection) { return !connection->Open(); });
  const bool stuck = !ThawIfFree();
  const bool still = !unanswered_.empty() && sandbox_.groups.Frozen();
  const size_t settled = std::erase_if(unanswered_, [&](const Question& question) {
    const bool due = still || SteadyTime() >= question.answer_by;
    if (due) question.connection->Send(Message(Kind::kOk));
    return due || !question.connection->Open();
  });
  if (settled > 0) poller.WakeAt(0);  // Sending may have found the connection closed.
  if (stuck || !unanswered_.empty()) poller.WakeAt(SteadyTime() + pause);
}

}  // namespace dsec::guest
