#include "guest/groups.h"

#include <sys/stat.h>

#include <csignal>

#include "base/files.h"
#include "base/subprocess.h"
#include "base/text.h"

namespace dsec::guest {
namespace {

// At the task limit a clone into the group fails, but a move does not. Without this way in, nobody
// could run `kill` to end a fork bomb.
Result<pid_t> ForkAndMove(int group) {
  DSEC_LET(const Fd members, OpenAt(group, "cgroup.procs", O_WRONLY));
  DSEC_LET(Pipe go, MakePipe());
  const pid_t pid = fork();
  DSEC_TRY(Sys(pid, "start a process"));
  if (pid == 0) {
    go.writer.Reset();
    if (ReadUpTo(go.reader.Get(), 1).value_or("").empty()) _exit(1);
    return 0;
  }
  DSEC_TRY(WriteAll(members.Get(), std::to_string(pid)));
  DSEC_TRY(WriteAll(go.writer.Get(), "."));
  return pid;
}

}  // namespace

Result<pid_t> Group::Fork() {
  DSEC_LET(const Fd group, OpenDir(owner_.parent_.Get(), name_));
  auto pid = CloneInto(group.Get());
  if (!pid && (pid.error().system_error == EAGAIN || pid.error().system_error == ENOMEM)) {
    pid = ForkAndMove(group.Get());
  }
  if (!pid) return Fail(Code::kNodeExhausted, pid.error().message);
  if (*pid != 0) return pid;
  for (const Fd& tasks : owner_.legacy_tasks_) {
    // Nothing runs outside the limits. This fails only once the sandbox is being removed.
    if (!WriteAll(tasks.Get(), "0")) kill(getpid(), SIGKILL);
  }
  return 0;
}

std::string Group::Read(const char* file) const {
  return ReadFile(owner_.parent_.Get(), name_ + "/" + file).value_or("");
}

std::vector<pid_t> Group::Members() const {
  const std::string text = Read("cgroup.procs");
  std::vector<pid_t> members;
  for (const std::string_view line : Split(text, '\n')) {
    const int64_t pid = ParseInt(line).value_or(0);
    if (pid > 1) members.push_back(static_cast<pid_t>(pid));
  }
  return members;
}

bool Group::Empty() const { return NumberAfter(Read("cgroup.events"), "populated") == 0; }

void Group::Signal(int signal) {
  if (signal == SIGKILL) {
    killed_ = true;
    if (WriteFile(owner_.parent_.Get(), name_ + "/cgroup.kill", "1")) return;
  }
  for (const pid_t pid : Members()) kill(pid, signal);
}

double Group::TotalCpuTime() const {
  return static_cast<double>(NumberAfter(Read("cpu.stat"), "usage_usec").value_or(0)) / 1e6;
}

Result<std::shared_ptr<Group>> Groups::Take() {
  std::shared_ptr<Group> group = std::move(spare_);
  if (!group) {
    group.reset(new Group(*this, std::to_string(++made_)));
    DSEC_TRY(Sys(mkdirat(parent_.Get(), group->name_.c_str(), 0700), "make a command's cgroup"));
  }
  return used_.emplace_back(std::move(group));
}

Result<> Groups::Freeze(bool frozen) {
  return WriteFile(parent_.Get(), "cgroup.freeze", frozen ? "1" : "0");
}

bool Groups::Frozen() const {
  return NumberAfter(ReadFile(parent_.Get(), "cgroup.events").value_or(""), "frozen") == 1;
}

void Groups::Sweep() {
  std::erase_if(used_, [this](const std::shared_ptr<Group>& group) {
    if (group.use_count() > 1) return false;
    // Some kernels kill what is cloned into a group that was once killed.
    if (spare_ || group->killed_) {
      return unlinkat(parent_.Get(), group->name_.c_str(), AT_REMOVEDIR) == 0;
    }
    if (!group->Empty()) return false;
    group->earlier_cpu_time_ = group->TotalCpuTime();
    spare_ = group;
    return true;
  });
}

void Groups::DropSpare() {
  if (spare_ && unlinkat(parent_.Get(), spare_->name_.c_str(), AT_REMOVEDIR) == 0) spare_.reset();
}

}  // namespace dsec::guest
