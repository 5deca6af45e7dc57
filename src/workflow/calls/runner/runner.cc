#include "workflow/calls/runner/runner.h"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <map>

#include "base/files.h"
#include "base/subprocess.h"
#include "base/text.h"

namespace dsec::calls {
namespace {

constexpr int64_t kMicro = 1'000'000;

struct Descendant {
  pid_t pid = 0;
  int64_t ticks = 0;  // Of CPU time, with that of the children that it has reaped.
};

std::vector<Descendant> Descendants() {
  // Fields of proc_pid_stat(5), counted from the one after the name.
  constexpr size_t kParent = 1;
  constexpr size_t kFirstTime = 11;
  constexpr size_t kLastTime = 14;
  std::map<int64_t, std::vector<Descendant>> children;
  for (const std::string& name : ListDir(AT_FDCWD, "/proc").value_or(std::vector<std::string>())) {
    const std::optional<int64_t> pid = ParseInt(name);
    const std::string stat = pid ? ReadFile(AT_FDCWD, "/proc/" + name + "/stat").value_or("") : "";
    const auto fields = Split(Trim(std::string_view(stat).substr(stat.rfind(')') + 1)), ' ');
    if (!pid || fields.size() <= kLastTime) continue;
    Descendant process{static_cast<pid_t>(*pid)};
    for (size_t i = kFirstTime; i <= kLastTime; ++i) {
      process.ticks += ParseInt(fields[i]).value_or(0);
    }
    children[ParseInt(fields[kParent]).value_or(0)].push_back(process);
  }
  std::vector<Descendant> found = std::move(children[getpid()]);
  for (size_t i = 0; i < found.size(); ++i) {
    const std::vector<Descendant> more = std::move(children[found[i].pid]);
    found.insert(found.end(), more.begin(), more.end());
  }
  return found;
}

rusage UsageOfReaped() {
  rusage usage{};
  getrusage(RUSAGE_CHILDREN, &usage);
  return usage;
}

int64_t MicrosecondsSpent() {
  const rusage reaped = UsageOfReaped();
  int64_t ticks = 0;
  for (const Descendant& process : Descendants()) ticks += process.ticks;
  return ((reaped.ru_utime.tv_sec + reaped.ru_stime.tv_sec) * kMicro) + reaped.ru_utime.tv_usec +
         reaped.ru_stime.tv_usec + (ticks * kMicro / sysconf(_SC_CLK_TCK));
}

// False once there is no child.
bool Reap(pid_t first, std::optional<int>& ending) {
  while (true) {
    int status = 0;
    const pid_t pid = waitpid(-1, &status, WNOHANG | __WALL);
    if (pid <= 0) return pid == 0;
    if (pid == first && !WIFSTOPPED(status)) ending = status;
  }
}

void AwaitChild(const sigset_t& child_signal, int64_t microseconds) {
  const timespec patience{microseconds / kMicro, (microseconds % kMicro) * 1000};
  sigtimedwait(&child_signal, nullptr, &patience);
}

[[noreturn]] void BecomeProgram(const std::vector<std::string>& argv, const sigset_t& blocked) {
  constexpr int kNotRun = 127;
  sigprocmask(SIG_UNBLOCK, &blocked, nullptr);
  setsid();  // Else a signal to its own group would reach the runner.
  execvp(argv[0].c_str(), PointersTo(argv).data());
  std::ignore = WriteAll(STDERR_FILENO, SystemFailure("run", argv[0]).value().message + "\n");
  _exit(kNotRun);
}

}  // namespace

Result<int> Supervise(const std::vector<std::string>& argv, int64_t cpu_microseconds) {
  constexpr int64_t kLeastPause = 10'000;  // One tick.
  constexpr int64_t kLongPause = 3600 * kMicro;
  DSEC_LET(const Fd input, OpenAt(AT_FDCWD, kInputFile, O_RDONLY | O_CREAT, 0644));
  DSEC_TRY(Sys(dup2(input.Get(), STDIN_FILENO), "take the input"));
  DSEC_TRY(Sys(prctl(PR_SET_CHILD_SUBREAPER, 1), "adopt orphans"));
  sigset_t child_signal;
  sigemptyset(&child_signal);
  sigaddset(&child_signal, SIGCHLD);
  sigprocmask(SIG_BLOCK, &child_signal, nullptr);
  const pid_t first = fork();
  DSEC_TRY(Sys(first, "start the program"));
  if (first == 0) BecomeProgram(argv, child_signal);

  std::optional<int> ending;
  for (int64_t left = cpu_microseconds; cpu_microseconds == 0 || left > 0;) {
    AwaitChild(child_signal, left == 0 ? kLongPause : std::max(left / get_nprocs(), kLeastPause));
    if (!Reap(first, ending) || ending) break;
    if (cpu_microseconds != 0) left = cpu_microseconds - MicrosecondsSpent();
  }
  while (Reap(first, ending)) {
    bool killed = false;
    for (const Descendant& process : Descendants()) killed |= kill(process.pid, SIGKILL) == 0;
    // What runs as another user, through sudo, ends with the sandbox.
    if (!killed) break;
    AwaitChild(child_signal, kLeastPause);
  }
  Reap(first, ending);
  // The program may have filled the disk.
  std::ignore = WriteFile(AT_FDCWD, kPeakFile, std::to_string(UsageOfReaped().ru_maxrss << 10));
  return ending.value_or(SIGKILL);
}

}  // namespace dsec::calls
