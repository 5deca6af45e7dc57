#include "machine/monitor/runs.h"

#include <algorithm>
#include <csignal>

#include "wire/protocol.h"

namespace dsec::machine {
namespace {

using guest::kNever;
using wire::Kind;
using wire::Tag;

double Stalled(const guest::Meter::Reading& start, const guest::Meter::Reading& end) {
  return std::max((end.waited - start.waited) - (end.excused - start.excused), 0.0);
}

Message Ending(const Message& claimed, bool timed_out) {
  constexpr int64_t kHighestStatus = 255;
  Message result(Kind::kResult);
  if (claimed.Has(Tag::kExitCode)) {
    result.AddInt(Tag::kExitCode,
                  std::clamp<int64_t>(claimed.Int(Tag::kExitCode), 0, kHighestStatus));
  } else {
    result.AddInt(Tag::kNumber, std::clamp<int64_t>(claimed.Int(Tag::kNumber), 1, NSIG - 1));
  }
  std::vector<int64_t> totals = claimed.Ints(Tag::kTotal);
  totals.resize(2);
  for (const int64_t total : totals) result.AddInt(Tag::kTotal, std::max<int64_t>(total, 0));
  return result.AddFlag(Tag::kTimedOut, timed_out)
      .AddFlag(Tag::kOutOfMemory, claimed.Has(Tag::kOutOfMemory))
      .AddFlag(Tag::kShellExited, claimed.Has(Tag::kShellExited))
      .AddInt(Tag::kCpuTime, std::max<int64_t>(claimed.Int(Tag::kCpuTime), 0));
}

}  // namespace

void Runs::Begin(const Message& start) {
  const std::string id = start.Text(Tag::kId);
  if (runs_.contains(id)) return;
  Run run{.start = meter_.Read(),
          .shell = start.Text(Tag::kShell),
          .background = start.Has(Tag::kBackground),
          .attended = start.Has(Tag::kKeepOpen) || start.Has(Tag::kLossless)};
  // A shell's commands take turns.
  double turn = run.start.time;
  for (auto other = runs_.begin(); !run.shell.empty() && other != runs_.end(); ++other) {
    const Run& ahead = other->second;
    if (ahead.shell == run.shell && !ahead.result && !ahead.lost)
      turn = std::max(turn, ahead.deadline);
  }
  if (start.Has(Tag::kTimeout)) run.timeout = start.Seconds(Tag::kTimeout);
  run.deadline = turn + run.timeout;
  if (run.deadline != kNever) deadlines_.emplace(run.deadline, id);
  if (run.background) background_.push_back(id);
  runs_[id] = std::move(run);
  if (background_.size() > kMostRemembered) ForgetOldest();
}

// A fifth at a time. Those that were judged go first, since the node has stored their results.
void Runs::ForgetOldest() {
  forgetful_ = true;
  size_t excess = kMostRemembered / 5;
  for (const bool any : {false, true}) {
    std::erase_if(background_, [&](const std::string& id) {
      const auto found = runs_.find(id);
      const bool unjudged = found != runs_.end() && !found->second.result;
      if (excess == 0 || (unjudged && !any)) return false;
      Forget(id, true);
      --excess;
      return true;
    });
  }
}

void Runs::Forget(const std::string& id, bool for_good) {
  const auto found = runs_.find(id);
  if (found == runs_.end() || (found->second.background && !for_good)) return;
  const auto [first, last] = deadlines_.equal_range(found->second.deadline);
  const auto own = std::find_if(first, last, [&](const auto& due) { return due.second == id; });
  if (own != last) deadlines_.erase(own);
  runs_.erase(found);
}

double Runs::Deadline(const std::string& id) const {
  const auto found = runs_.find(id);
  return found == runs_.end() ? kNever : found->second.deadline;
}

bool Runs::ForegroundRunning() const {
  return std::ranges::any_of(runs_, [](const auto& named) {
    return !named.second.background && !named.second.result && !named.second.lost;
  });
}

Message Runs::Complete(const std::string& id, const Message& claimed) {
  const auto found = runs_.find(id);
  if (found != runs_.end()) {
    std::optional<Message>& result = found->second.result;
    if (!result) result = Judge(found->second, claimed);
    return *result;
  }
  if (forgetful_) {
    return wire::Encode(Error{Code::kResultExpired, "too many processes have started since"});
  }
  // It began in the machine that this is a copy of. Nothing of it is known that could be blamed.
  const double duration = std::max(claimed.Seconds(Tag::kDuration), 0.0);
  return Ending(claimed, claimed.Has(Tag::kTimedOut))
      .AddSeconds(Tag::kDuration, duration)
      .AddSeconds(Tag::kIoWait, 0);
}

Message Runs::Judge(const Run& run, const Message& claimed) {
  const Reading now = meter_.Read();
  const double elapsed = now.time - run.start.time;
  // The machine's clock may run a little fast. A shorter timeout would make any stall look large.
  const bool timed_out = claimed.Has(Tag::kTimedOut) && elapsed >= run.timeout * 0.9;
  const double duration = std::clamp(claimed.Seconds(Tag::kDuration),
                                     timed_out ? std::min(run.timeout, elapsed) : 0, elapsed);
  // A background process may have ended long ago, and then has its share of what was measured.
  const Reading& end = timed_out && run.background ? run.overdue.value_or(now) : now;
  const double share = std::min(duration / std::max(end.time - run.start.time, 1e-6), 1.0);
  const double paused = (end.steady_time - run.start.steady_time) - (end.time - run.start.time);
  const double begin = run.background ? run.start.steady_time : now.steady_time - paused - duration;
  Message result = Ending(claimed, timed_out);
  result.AddSeconds(Tag::kDuration, duration)
      .AddSeconds(Tag::kStalled, Stalled(run.start, end) * share)
      .AddSeconds(Tag::kIoWait, (end.io_waited - run.start.io_waited) * share)
      .AddSeconds(Tag::kMemoryWait, (end.memory_waited - run.start.memory_waited) * share);
  // Most background processes have their input open and never read it, which only the guest knows.
  // Its word can waive an excuse, but gains none for a run that had no caller to wait for.
  const bool held = run.attended && claimed.Has(Tag::kHeld);
  for (const double time : {begin, begin + duration + paused}) {
    result.AddSeconds(Tag::kSpan, time);
    if (held) result.AddSeconds(Tag::kHeld, time);
  }
  return result;
}

void Runs::LoseAll() {
  for (auto& [id, run] : runs_) run.lost = true;
}

bool Runs::Lost(const std::string& id) const {
  const auto found = runs_.find(id);
  return found != runs_.end() && found->second.lost;
}

void Runs::Advance(guest::Poller& poller) {
  while (!deadlines_.empty() && deadlines_.begin()->first <= meter_.Now()) {
    runs_[deadlines_.extract(deadlines_.begin()).mapped()].overdue = meter_.Read();
  }
  if (!deadlines_.empty()) poller.WakeAt(meter_.SteadyTimeAt(deadlines_.begin()->first));
}

double Runs::StallSince(const Reading& start) {
  const Reading now = meter_.Read();
  return Stalled(start, now) / std::max(now.time - start.time, 1e-6);
}

}  // namespace dsec::machine
