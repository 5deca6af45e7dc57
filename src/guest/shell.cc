#include "guest/shell.h"

#include <sys/mman.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "base/clock.h"
#include "base/files.h"
#include "base/text.h"
#include "guest/process.h"

namespace dsec::guest {
namespace {

// Above the numbers that scripts use. sh cannot name them, so they are reached through /proc.
constexpr int kNullFd = 58;
constexpr int kScriptFd = 59;
constexpr int kStatusFd = 60;
constexpr int kStdoutFd = 61;
constexpr int kStderrFd = 62;

// bash ignores an interrupt if its child did not die of one. A trap runs after the child's death,
// and interrupts it then.
constexpr int kAbandonSignal = 64;
constexpr double kAbandonGrace = 1;

std::string Greeting(bool bash) {
  std::string text = "__dsec_status() { return \"$1\"; }\n";
  if (!bash) return text;
  return text + "set +o history; history -c; unset HISTFILE; trap '\\builtin kill -INT $$' " +
         std::to_string(kAbandonSignal) + "\n";
}

// The shell's own output is /dev/null, which hides its prompts and its tracing of these lines.
std::string Driver(const Message& request, bool bash, int last_status, const std::string& nonce) {
  const std::string script = PathOf(kScriptFd);
  std::string text;
  if (bash) {
    text += "IFS= \\builtin read -r -d '' __dsec_line <" + script + " || :; " +
            "\\builtin history -s -- \"$__dsec_line\"; \\builtin unset __dsec_line\n";
  }
  // Under `set -e`, "&& :" keeps the script's last status from ending the shell. bash would then
  // ignore `set -e` within the script too, but not when `.` is called through `builtin`.
  text += "__dsec_status " + std::to_string(last_status) + " && :; " +
          (bash ? "\\builtin . " : "\\command . ") + script + " <" + PathOf(kNullFd) + " >>" +
          PathOf(kStdoutFd) + " 2>" + (request.Has(Tag::kMerge) ? "&1" : ">" + PathOf(kStderrFd)) +
          " && :\n";
  return text + "\\command echo \"" + nonce + " $?\" >>" + PathOf(kStatusFd) + "\n";
}

std::string ProcessStatus(pid_t pid) {
  return ReadFile(AT_FDCWD, "/proc/" + std::to_string(pid) + "/status").value_or("");
}

pid_t ParentProcess(pid_t pid) {
  return static_cast<pid_t>(NumberAfter(ProcessStatus(pid), "PPid:").value_or(0));
}

// SIGKILL shows as pending from the moment that it is sent until the process is reaped.
bool IsBeingKilled(pid_t pid) {
  constexpr std::string_view kKey = "\nShdPnd:";
  const std::string status = ProcessStatus(pid);
  const size_t at = status.find(kKey);
  if (at == std::string::npos) return false;
  const uint64_t pending = std::strtoull(status.c_str() + at + kKey.size(), nullptr, 16);
  return ((pending >> (SIGKILL - 1)) & 1) != 0;
}

}  // namespace

Shell::Shell(Sandbox& sandbox, Message request, std::shared_ptr<Connection> opener)
    : sandbox_(sandbox), request_(std::move(request)), openers_{std::move(opener)} {
  if (const auto launched = Launch(); !launched) Refuse(launched.error());
}

void Shell::Reopen(const Message& request, const std::shared_ptr<Connection>& opener) {
  if (request.View(Tag::kDigest) != request_.View(Tag::kDigest)) {
    opener->Send(wire::Encode(wire::Clash(request.View(Tag::kId)).value()));
  } else if (opened_) {
    opener->Send(Message(Kind::kOk));
  } else {
    openers_.push_back(opener);
  }
}

void Shell::Enqueue(const Message& request, std::shared_ptr<Run> run) {
  queue_.push_back({request, std::move(run)});
}

void Shell::Close(const std::shared_ptr<Connection>& closer) {
  closing_ = true;
  closers_.push_back(closer);
  if (child_) child_->Tree().Signal(SIGKILL);
  for (const auto& tree : trees_) tree->Signal(SIGKILL);
  Refuse({Code::kNotFound, "the shell was closed"});
}

Result<> Shell::Launch() {
  DSEC_LET(Pipe control, MakePipe());
  DSEC_LET(Pipe out, MakePipe());
  DSEC_LET(Pipe err, MakePipe());
  DSEC_LET(Pipe status, MakePipe());
  DSEC_LET(script_, SysFd(memfd_create("command", MFD_CLOEXEC), "make a shell's script"));
  std::vector<int> fds = {control.reader.Get(), sandbox_.null.Get(), sandbox_.null.Get()};
  fds.resize(kStderrFd + 1, -1);
  fds[kNullFd] = sandbox_.null.Get();
  fds[kScriptFd] = script_.Get();
  fds[kStatusFd] = status.writer.Get();
  fds[kStdoutFd] = out.writer.Get();
  fds[kStderrFd] = err.writer.Get();
  DSEC_LET(child_, Child::Launch(sandbox_, request_, fds));
  control_ = Feed(std::move(control.writer));
  taps_ = {Tap(std::move(out.reader)), Tap(std::move(err.reader))};
  status_ = std::move(status.reader);
  SetBlocking(status_.Get(), false);
  greeted_ = false;
  owes_answer_ = !queue_.empty();
  last_status_ = 0;
  return {};
}

void Shell::Greet() {
  greeted_ = opened_ = true;
  control_.Write(Greeting(child_->IsBash()));
  for (const auto& opener : std::exchange(openers_, {})) opener->Send(Message(Kind::kOk));
}

void Shell::Refuse(const Error& error) {
  closing_ |= !opened_;
  for (const auto& opener : std::exchange(openers_, {})) opener->Send(wire::Encode(error));
  for (const Turn& turn : std::exchange(queue_, {})) turn.run->Finish(wire::Encode(error));
}

// The workload can hold a new shell up, say with a lease on its program.
void Shell::AwaitLaunch(Turn& turn, Poller& poller) {
  if (!turn.request.Has(Tag::kTimeout)) return;
  if (!turn.waiting_since) turn.waiting_since = sandbox_.meter.Read();
  const double deadline = turn.waiting_since->time + turn.request.Seconds(Tag::kTimeout);
  poller.WakeAt(sandbox_.meter.SteadyTimeAt(deadline));
  if (sandbox_.meter.Now() < deadline) return;
  Message result(Kind::kResult);
  result.AddFlag(Tag::kTimedOut).AddFlag(Tag::kShellExited, std::exchange(exit_untold_, false));
  sandbox_.meter.Explain(*turn.waiting_since, true, result);
  turn.run->Finish(std::move(result));
  queue_.pop_front();
}

Result<> Shell::Begin(const Turn& turn) {
  child_->Repin(turn.request);
  DSEC_TRY(Sys(ftruncate(script_.Get(), 0), "clear a shell's script"));
  DSEC_TRY(Sys(lseek(script_.Get(), 0, SEEK_SET), "rewind a shell's script"));
  DSEC_TRY(WriteAll(script_.Get(), turn.request.View(Tag::kScript)));
  Current& current = current_.emplace(Current{.run = turn.run,
                                              .nonce = RandomHex(8),
                                              .start = sandbox_.meter.Read(),
                                              .earlier_cpu_time = child_->Tree().CpuTime(),
                                              .earlier_jobs = child_->Tree().Members()});
  std::erase(current.earlier_jobs, child_->Pid());
  if (turn.request.Has(Tag::kTimeout)) {
    current.deadline = current.start.time + turn.request.Seconds(Tag::kTimeout);
  }
  for (const int stream : {0, 1}) {
    taps_.at(stream).Drain();
    taps_.at(stream).Connect(turn.run.get(), stream);
  }
  turn.run->Started(child_->Pid());
  control_.Write(Driver(turn.request, child_->IsBash(), last_status_, current.nonce));
  return {};
}

void Shell::ReadStatus() {
  constexpr size_t kMaxLine = 64;
  const std::span<char> buffer = Scratch();
  const ssize_t count = read(status_.Get(), buffer.data(), buffer.size());
  if (count == 0) status_.Reset();
  if (count <= 0) return;
  status_text_.append(buffer.data(), count);
  const size_t at = current_ ? status_text_.find(current_->nonce) : std::string::npos;
  const size_t end = status_text_.find('\n', at);
  if (current_ && end != std::string::npos) {
    const auto status = NumberAfter(status_text_.substr(at, end - at), current_->nonce);
    if (status) current_->status = static_cast<int>(*status & 0xff);
  }
  status_text_.erase(0, status_text_.size() - std::min(status_text_.size(), kMaxLine));
}

// Spares the shell, and the jobs of earlier commands with their descendants.
bool Shell::KillCommand(const Current& current) {
  bool none = true;
  for (const pid_t member : child_->Tree().Members()) {
    if (member == child_->Pid()) continue;
    pid_t ancestor = member;
    while (ancestor > 1 && std::ranges::count(current.earlier_jobs, ancestor) == 0) {
      ancestor = ParentProcess(ancestor);
    }
    if (ancestor > 1) continue;
    kill(member, SIGKILL);
    none = false;
  }
  return none;
}

bool Shell::Supervise(Current& current, Poller& poller) {
  const double now = sandbox_.meter.Now();
  const bool over = current.status || child_->Ended();
  if (!current.timed_out) {
    if (over) return true;
    poller.WakeAt(sandbox_.meter.SteadyTimeAt(current.deadline));
    if (now < current.deadline) return false;
    current.timed_out = true;
    current.deadline = now + kAbandonGrace;
    kill(child_->Pid(), child_->IsBash() ? kAbandonSignal : SIGKILL);
  }
  if (KillCommand(current) && over) return true;
  if (now >= current.deadline) {
    // It ignores the interrupt, or forks faster than one kill at a time can follow.
    current.status.reset();
    child_->Tree().Signal(SIGKILL);
  }
  poller.WakeAt(SteadyTime() + kKillPoll);
  return false;
}

void Shell::Finish(const Current& current) {
  for (Tap& tap : taps_) tap.Drain();
  Message result = current.status ? Message(Kind::kResult).AddInt(Tag::kExitCode, *current.status)
                                  : child_->Ending();
  last_status_ = current.status.value_or(0);
  result.AddFlag(Tag::kTimedOut, current.timed_out)
      .AddFlag(Tag::kShellExited, std::exchange(exit_untold_, false))
      .AddSeconds(Tag::kCpuTime, child_->Tree().CpuTime() - current.earlier_cpu_time);
  sandbox_.meter.Explain(current.start, current.timed_out || closing_, result);
  current.run->Finish(std::move(result));
}

void Shell::Retire() {
  if (const auto& refusal = child_->Refusal()) {
    // It started once, so the workload has since removed its directory, user or program.
    Refuse(opened_ ? Broken(*refusal).value() : *refusal);
  }
  trees_.push_back(child_->SharedTree());
  for (Tap& tap : taps_) old_taps_.push_back(std::move(tap));
  child_.reset();
  control_ = Feed();
  status_.Reset();
}

void Shell::OnExit(pid_t pid, int status) {
  if (!child_ || child_->Pid() != pid) return;
  child_->OnExit(pid, status);
  exit_untold_ |= !child_->Refusal();
}

void Shell::ResumeLaunch() const {
  if (child_) child_->ResumeLaunch();
}

void Shell::Advance(Poller& poller) {
  if (child_ && !greeted_ && child_->Settled() && !child_->Refusal()) Greet();
  const bool due = child_ && greeted_ && !current_ && !queue_.empty();
  // The next command must not be blamed for a kill that came before it.
  const bool dying = due && !owes_answer_ && (child_->Ended() || IsBeingKilled(child_->Pid()));
  if (due && !dying) {
    owes_answer_ = false;
    const Turn turn = std::move(queue_.front());
    queue_.pop_front();
    if (const auto begun = Begin(turn); !begun) turn.run->Finish(wire::Encode(begun));
  }
  if (current_ && Supervise(*current_, poller)) {
    Finish(*current_);
    current_.reset();
  }
  if (child_ && child_->Ended() && !current_) Retire();
  if (!child_ && !queue_.empty()) {
    if (const auto launched = Launch(); !launched) Refuse(launched.error());
  }
  if (child_ && !current_ && !queue_.empty()) {
    if (greeted_ && !dying) {
      poller.WakeAt(0);
    } else {
      AwaitLaunch(queue_.front(), poller);
    }
  }

  std::erase_if(trees_, [](const auto& tree) { return tree->Empty(); });
  std::erase_if(old_taps_, [](const Tap& tap) { return !tap.Open(); });
  if (Done()) {
    for (const auto& closer : std::exchange(closers_, {})) closer->Send(Message(Kind::kOk));
    return;
  }
  if (closing_) poller.WakeAt(SteadyTime() + kKillPoll);
  if (child_) child_->Watch(poller);
  control_.Watch(poller);
  poller.Watch(status_, POLLIN, [this] { ReadStatus(); });
  for (Tap& tap : taps_) tap.Watch(poller);
  for (Tap& tap : old_taps_) tap.Watch(poller);
}

}  // namespace dsec::guest
