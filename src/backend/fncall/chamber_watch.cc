#include "backend/fncall/chamber_watch.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/wait.h>

#include <algorithm>
#include <cmath>

#include "backend/fncall/keeper/orders.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/text.h"
#include "guest/output_log.h"
#include "jail/plan.h"
#include "jail/seals.h"
#include "model/layer_health.h"
#include "model/layer_waits.h"
#include "wire/protocol.h"

namespace dsec::fncall {
namespace {

constexpr int64_t kReadSize = 64 << 10;  // The least that a pipe holds.

Failure BrokeDown(const Error& error) {
  return Fail(Code::kUnavailable, "the call's sandbox broke down: " + error.message);
}

Result<> Begin(const Chamber& chamber, const Job& job, const CallSettings& settings) {
  const int input = chamber.input.Get();
  DSEC_TRY(WriteAll(input, job.input));
  DSEC_TRY(Sys(lseek(input, 0, SEEK_SET), "rewind the input"));
  DSEC_TRY(jail::SealFile(input, "the input"));
  Message run(Order::kRun);
  for (const std::string& argument : job.argv) run.Add(Item::kArgument, argument);
  for (const auto& [name, value] : job.env) run.Add(Item::kEnv, fmt::format("{}={}", name, value));
  for (const std::string& path : job.fetch) run.Add(Item::kPath, path);
  run.AddInt(Item::kCpus, std::llround(std::ceil(settings.cpus)))
      .AddFlag(Item::kKeep, job.keep_work_dir)
      .AddInt(Item::kMaxBytes, settings.max_files_mb << 20);
  const int control = chamber.control.Get();
  // A chamber that has refused the files has hung up, and its answer says why.
  if (jail::SendParcel(control, *job.files, {})) std::ignore = jail::SendParcel(control, run, {});
  return {};
}

// Seconds for which this thread has waited for a CPU; 0 if the kernel does not count them.
double OwnDelay() {
  const std::string text = ReadFile(AT_FDCWD, "/proc/thread-self/schedstat").value_or("");
  const auto fields = Split(text, ' ');
  return static_cast<double>(fields.size() > 1 ? ParseInt(fields[1]).value_or(0) : 0) / 1e9;
}

// Seconds for which some process of the group has waited for a disk, if the kernel counts them.
std::optional<double> IoWaitOf(const LimitGroup& group) {
  const Result<std::string> text = ReadFile(group.Entrances().front(), "io.pressure");
  if (!text) return std::nullopt;
  const std::string_view some = Split(*text, '\n').front();
  return static_cast<double>(ParseInt(Split(some, '=').back()).value_or(0)) / 1e6;
}

class Watch {
 public:
  Watch(Chamber chamber, const Job& job, const LimitGroup& group, const MountedLayers& layers)
      : chamber_(std::move(chamber)),
        job_(job),
        group_(group),
        layers_(layers),
        logs_{guest::OutputLog(job.max_output), guest::OutputLog(job.max_output)} {}

  Result<JobResult> Run(const Settings& settings) {
    DSEC_TRY(Begin(chamber_, job_, settings.call));
    DSEC_LET(const Message begun, Hear(chamber_.control));
    start_ = begun.Seconds(Item::kTime);
    double look_at = SteadyTime() + TimeLeft({}, settings.call.cpus);
    bool killed = false;
    while (!Pump(look_at)) {
      if (killed) return Fail(Code::kStalled, "the call could not be stopped at its time limit");
      const double left = TimeLeft(Used(), settings.call.cpus);
      // Processes that wait for the store end when their read does.
      look_at = SteadyTime() + (left > 0 ? left + 0.001 : settings.store.read_deadline + 30);
      if (left > 0) continue;
      killed = true;
      std::ignore = jail::SendParcel(chamber_.control.Get(), Message(Order::kKill), {});
    }
    DSEC_LET(Message ended, Hear(chamber_.control));
    for (const size_t stream : {0, 1}) {
      while (Drain(stream)) {
      }
    }
    return Conclude(std::move(ended), settings.node.max_stall_share);
  }

  bool HasBegun() const { return start_ != 0; }

 private:
  // A layer's wait may be a neighbour's, so only time in which the job did not run counts.
  LimitGroup::Usage Used() const {
    LimitGroup::Usage used = group_.Since(before_);
    const double idle = std::max(SteadyTime() - start_ - used.cpu_time, 0.0);
    // Only a job that has filled a pipe can have been waiting for this thread.
    if (std::max(logs_[0].Total(), logs_[1].Total()) >= kReadSize) {
      used.stalled += OwnDelay() - own_delay_before_;
    }
    used.stalled = std::min(used.stalled + HealthOf(layers_).waited - store_wait_before_, idle);
    return used;
  }

  // However crowded the node is, a call ends by then.
  double LongestRun() const { return (job_.timeout * 10) + 120; }

  // The least time after which a limit could be reached.
  double TimeLeft(const LimitGroup::Usage& used, double cpus) const {
    const double elapsed = SteadyTime() - start_;
    const double left = std::min(job_.timeout + used.stalled, LongestRun()) - elapsed;
    if (!job_.cpu_timeout) return left;
    return std::min(left, (*job_.cpu_timeout - used.cpu_time) / std::max(cpus, 1.0));
  }

  // False if there was nothing to read.
  bool Drain(size_t stream) {
    std::array<char, kReadSize> buffer;
    Fd& pipe = chamber_.output.at(stream);
    const ssize_t count = read(pipe.Get(), buffer.data(), buffer.size());
    if (count == 0) pipe.Reset();
    if (count > 0) logs_.at(stream).Append({buffer.data(), static_cast<size_t>(count)});
    return count > 0;
  }

  // Keeps output until the chamber answers, or else until `deadline`.
  bool Pump(double deadline) {
    while (true) {
      std::array<pollfd, 3> watched{{{chamber_.output[0].Get(), POLLIN},
                                     {chamber_.output[1].Get(), POLLIN},
                                     {chamber_.control.Get(), POLLIN}}};
      const double left = std::clamp(deadline - SteadyTime(), 0.0, 3600.0);
      poll(watched.data(), watched.size(), static_cast<int>(std::ceil(left * 1000)));
      if (watched[2].revents != 0) return true;
      for (const size_t stream : {0, 1}) {
        if (watched.at(stream).revents != 0) Drain(stream);
      }
      if (SteadyTime() >= deadline) return false;
    }
  }

  Output Kept(size_t stream) const {
    Output output{.total = logs_.at(stream).Total()};
    for (const auto& piece : logs_.at(stream).From(0)) output.kept += piece.bytes;
    return output;
  }

  Result<double> CheckWaits(const CommandResult& result, double max_share) const {
    using End = EndedWork::End;
    const LayerHealth health = HealthOf(layers_);
    const LayerWaits waits{std::min(health.waited - store_wait_before_, result.duration),
                           health.oldest, health.stuck};
    if (waits.total <= 0) return 0;
    const std::optional<double> io_wait = IoWaitOf(group_);
    EndedWork work{.end = result.exit_code == 0 ? End::kSucceeded : End::kFailed,
                   .duration = result.duration,
                   .io_wait = io_wait && io_wait_before_ ? *io_wait - *io_wait_before_
                                                         : result.duration - result.cpu_time};
    if (result.outcome == Outcome::kTimeout) work.end = End::kTimedOutNet;
    return JudgeWaits(waits, work, max_share);
  }

  Result<JobResult> Conclude(Message ended, double max_stall_share) const {
    const LimitGroup::Usage used = Used();
    const auto status = static_cast<int>(ended.Int(Item::kStatus));
    CommandResult result{.out = Kept(0),
                         .err = Kept(1),
                         .duration = ended.Seconds(Item::kDuration),
                         .cpu_time = used.cpu_time};
    result.stalled = std::min(used.stalled, result.duration);
    if (used.host_kills > 0) {
      return Fail(Code::kNodeExhausted,
                  "the node ran out of memory and killed a call that was within its limit");
    }
    const bool spent = job_.cpu_timeout && used.cpu_time >= *job_.cpu_timeout;
    const bool killed = ended.Has(Item::kKilled);
    if (killed && !spent && job_.timeout + used.stalled > LongestRun()) {
      return Fail(Code::kStalled,
                  fmt::format("the node kept the call waiting for {:.0f} of {:.0f} s",
                              result.stalled, result.duration));
    }
    if (killed || spent) {
      result.outcome = Outcome::kTimeout;
    } else if (used.oom_kills > 0 && status != 0) {
      result.outcome = Outcome::kOom;
    } else if (WIFEXITED(status)) {
      result.exit_code = WEXITSTATUS(status);
    } else {
      result.outcome = Outcome::kSignaled;
      result.signal = WTERMSIG(status);
    }
    DSEC_TRY(CheckWaits(result, max_stall_share));
    const int64_t peak = ended.Int(Item::kPeakMemory);
    return JobResult{{.command = std::move(result), .peak_memory = peak}, std::move(ended)};
  }

  Chamber chamber_;
  const Job& job_;
  const LimitGroup& group_;
  const MountedLayers& layers_;
  std::array<guest::OutputLog, 2> logs_;
  const LimitGroup::Usage before_ = group_.Total();
  const double store_wait_before_ = HealthOf(layers_).waited;
  const std::optional<double> io_wait_before_ = IoWaitOf(group_);
  const double own_delay_before_ = OwnDelay();
  double start_ = 0;
};

}  // namespace

Result<Message> Hear(const Fd& control, Fd* attached) {
  auto parcel = jail::ReceiveParcel(control.Get());
  if (!parcel) return BrokeDown(parcel.error());
  if (parcel->message.Is(wire::Kind::kError)) return Fail(wire::DecodeError(parcel->message));
  if (attached != nullptr && !parcel->fds.empty()) *attached = std::move(parcel->fds.front());
  return std::move(parcel->message);
}

Result<JobResult> RunJob(Chamber chamber, const Job& job, const LimitGroup& group,
                         const MountedLayers& layers, const Settings& settings) {
  Watch watch(std::move(chamber), job, group, layers);
  Result<JobResult> result = watch.Run(settings);
  return !result && watch.HasBegun() ? CutShort(job, result.error()) : std::move(result);
}

}  // namespace dsec::fncall
