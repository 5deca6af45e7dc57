#include "guest/meter.h"

#include <algorithm>
#include <csignal>
#include <limits>

#include "base/clock.h"
#include "base/files.h"
#include "base/text.h"
#include "wire/protocol.h"

namespace dsec::guest {
namespace {

using wire::Tag;

std::string Contents(const Fd& file) { return ReadAt(file.Get(), 0, 1024).value_or(""); }

double Throttled(const std::string& cpu_stat) {
  if (const auto micros = NumberAfter(cpu_stat, "throttled_usec")) {
    return static_cast<double>(*micros) / 1e6;
  }
  return static_cast<double>(NumberAfter(cpu_stat, "throttled_time").value_or(0)) / 1e9;
}

// The file ends with the line "full avg10=... total=MICROSECONDS".
double Waited(std::string_view pressure) {
  return static_cast<double>(ParseInt(Trim(Split(pressure, '=').back())).value_or(0)) / 1e6;
}

}  // namespace

double Meter::Now() const { return stopped_at.value_or(SteadyTime() - lag); }

double Meter::SteadyTimeAt(double time) const {
  return stopped_at ? std::numeric_limits<double>::infinity() : time + lag;
}

void Meter::StartClock() {
  lag = SteadyTime() - Now();
  stopped_at.reset();
}

Meter::Reading Meter::Read() {
  const double steady_time = SteadyTime();
  return {
      .time = stopped_at.value_or(steady_time - lag),
      .steady_time = steady_time,
      .kills = oom.Read(steady_time),
      .waited = Waited(Contents(pressure)),
      .excused = Throttled(Contents(throttle)) + SecondsOn(CLOCK_PROCESS_CPUTIME_ID),
      .io_waited = Waited(Split(Contents(io_pressure), '\n').front()),  // The line "some".
      .memory_waited = Waited(Contents(memory_pressure)),
  };
}

void Meter::Watch(Poller& poller) {
  if (const std::optional<double> due = oom.FollowUp(SteadyTime())) return poller.WakeAt(*due);
  poller.Watch(oom.Alarm(), oom.AlarmEvents(), [this] { oom.NoteAlarm(SteadyTime()); });
}

void Meter::Explain(const Reading& start, bool killed_by_guest, Message& result) {
  const Reading end = Read();
  const double duration = end.time - start.time;
  const double stalled = (end.waited - start.waited) - (end.excused - start.excused);
  result.AddSeconds(Tag::kDuration, duration);
  result.AddSeconds(Tag::kStalled, std::clamp(stalled, 0.0, duration));
  if (io_pressure) result.AddSeconds(Tag::kIoWait, end.io_waited - start.io_waited);
  result.AddSeconds(Tag::kMemoryWait, end.memory_waited - start.memory_waited);
  result.AddSeconds(Tag::kSpan, start.steady_time).AddSeconds(Tag::kSpan, end.steady_time);
  // The victim may have been a service that every later command depends on.
  result.AddFlag(Tag::kKilledByHost, end.kills.by_host > 0);
  // A shell reports a killed child as an exit status.
  const bool killed =
      result.Int(Tag::kNumber) == SIGKILL || result.Int(Tag::kExitCode) == 128 + SIGKILL;
  const int64_t next_kill = std::max(explained_kills, start.kills.own) + 1;
  if (!killed || killed_by_guest || next_kill > end.kills.own) return;
  explained_kills = next_kill;
  result.AddFlag(Tag::kOutOfMemory);
}

}  // namespace dsec::guest
