#include "base/oom_counter.h"

#include <sys/eventfd.h>

#include <algorithm>

#include "base/files.h"
#include "base/text.h"

namespace dsec {
namespace {

// A hit is announced before its kill, and v1 announces only one of several that overlap.
constexpr double kSettling = 1;
// Longer, since a busy node must not turn a sandbox's own kill into a fault.
constexpr double kBeforeFollowUp = 5;

int64_t CountIn(const Fd& file, std::string_view key) {
  return NumberAfter(ReadAt(file.Get(), 0, 1024).value_or(""), key).value_or(0);
}

int64_t TakeEvents(const Fd& events) {
  eventfd_t count = 0;
  return eventfd_read(events.Get(), &count) == 0 ? static_cast<int64_t>(count) : 0;
}

}  // namespace

int64_t OomCounter::NewHits() {
  if (!outer_hits_) {
    const int64_t earlier = std::exchange(counted_hits_, CountIn(hits_, "oom"));
    return counted_hits_ - earlier;
  }
  // The kernel tells the parent first, so in this order its event is never taken for ours.
  const int64_t inner = TakeEvents(hits_);
  const int64_t own = inner - TakeEvents(outer_hits_) - outer_surplus_;
  outer_surplus_ = std::max<int64_t>(-own, 0);
  return std::max<int64_t>(own, 0);
}

OomCounter::Kills OomCounter::Read(double steady_time) {
  const int64_t kills =
      std::max<int64_t>(CountIn(kills_, "oom_kill") - counted_.own - counted_.by_host, 0);
  if (const int64_t hits = NewHits(); hits > 0) {
    settled_at_ = steady_time + kSettling;
    kill_due_ = hits > kills;
    unanswered_ = true;
    follow_up_at_ = steady_time + kBeforeFollowUp;
  }
  (Unsettled(steady_time) ? counted_.own : counted_.by_host) += kills;
  kill_due_ = kill_due_ && steady_time < settled_at_;
  unanswered_ = unanswered_ && kills == 0;
  return counted_;
}

bool OomCounter::Unsettled(double steady_time) const {
  return unanswered_ || kill_due_ || steady_time < settled_at_;
}

std::optional<double> OomCounter::FollowUp(double steady_time) {
  if (follow_up_at_ && *follow_up_at_ <= steady_time) {
    follow_up_at_.reset();
    Read(steady_time);
    // That may have fallen between two kills of one hit.
    kill_due_ = steady_time < settled_at_;
  }
  return follow_up_at_;
}

void OomCounter::NoteAlarm(double steady_time) {
  if (!follow_up_at_) follow_up_at_ = steady_time + kBeforeFollowUp;
}

}  // namespace dsec
