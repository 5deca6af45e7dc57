#include "machine/agent/workload.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include <csignal>

#include "base/files.h"
#include "base/text.h"
#include "guest/guest.h"
#include "guest/start.h"
#include "jail/confine.h"
#include "machine/agent/root.h"
#include "machine/protocol.h"

namespace dsec::machine {
namespace {

constexpr const char* kWork = "/sys/fs/cgroup/dsec-work";
// Only root may connect. In a machine that runs an image it is outside the workload's root too.
constexpr sockaddr_un kGuestAddress{AF_UNIX, "/run/dsec-guest"};

Result<> Limit(const Message& launch) {
  DSEC_TRY(WriteFile(AT_FDCWD, "/sys/fs/cgroup/cgroup.subtree_control", "+memory +pids"));
  DSEC_TRY(MakeDir(AT_FDCWD, kWork, 0755));
  DSEC_LET(const Fd work, OpenDir(AT_FDCWD, kWork));
  DSEC_TRY(WriteFile(work.Get(), "memory.max", std::to_string(launch.Int(Part::kMemory))));
  return WriteFile(work.Get(), "pids.max", std::to_string(launch.Int(Part::kTasks)));
}

Result<Fd> Listen() {
  DSEC_TRY(MakeDir(AT_FDCWD, "/run", 0755));
  DSEC_TRY(RemoveTree(AT_FDCWD, kGuestAddress.sun_path));
  DSEC_LET(Fd listener,
           SysFd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "open a socket"));
  DSEC_TRY(Sys(
      bind(listener.Get(), reinterpret_cast<const sockaddr*>(&kGuestAddress), sizeof kGuestAddress),
      "bind the guest's socket"));
  DSEC_TRY(Sys(listen(listener.Get(), SOMAXCONN), "listen for the guest"));
  return listener;
}

// Returns only on failure. `report` is closed otherwise.
Result<> BecomeGuest(int report, bool image) {
  DSEC_TRY(ArrangeDescriptors({-1, -1, report}));
  // So that none of those below takes the number of a standard stream.
  DSEC_LET(Fd null, OpenAt(AT_FDCWD, "/dev/null", O_RDWR));
  DSEC_TRY(Sys(dup2(null.Release(), STDOUT_FILENO), "open standard output"));
  DSEC_TRY(Sys(prctl(PR_SET_NAME, "dsec-guest"), "take a name"));
  DSEC_TRY(Sys(prctl(PR_SET_CHILD_SUBREAPER, 1), "adopt orphans"));
  DSEC_TRY(jail::ResetLimits());
  guest::Descriptors given;
  DSEC_LET(Fd listener, Listen());
  given.emplace_back(wire::role::kListener, std::move(listener));
  DSEC_LET(Fd work, OpenDir(AT_FDCWD, kWork));
  for (const std::string_view role : {wire::role::kOomKills, wire::role::kLimitHits}) {
    DSEC_LET(Fd events, OpenAt(work.Get(), "memory.events", O_RDONLY));
    given.emplace_back(role, std::move(events));
  }
  given.emplace_back(wire::role::kCommands, std::move(work));
  if (image) DSEC_TRY(EnterRoot());
  DSEC_LET(guest::Holdings held, guest::TakeHold(std::move(given)));
  guest::Guest(held.sandbox, std::move(held.listener), std::move(held.child_signals)).Serve();
}

}  // namespace

Result<pid_t> StartGuest(const Message& launch, bool image) {
  constexpr rlimit kFiles{1 << 20, 1 << 20};
  DSEC_TRY(Sys(setrlimit(RLIMIT_NOFILE, &kFiles), "raise the descriptor limit"));
  DSEC_TRY(Limit(launch));
  DSEC_LET(Pipe report, MakePipe());
  const long flags = image ? CLONE_NEWPID | CLONE_NEWNS : 0;
  const long pid = syscall(SYS_clone, flags | SIGCHLD, nullptr, nullptr, nullptr, nullptr);
  DSEC_TRY(Sys(pid, "start the guest"));
  if (pid == 0) {
    const Result<> failed = BecomeGuest(report.writer.Get(), image);
    _exit(WriteAll(STDERR_FILENO, failed.error().message) ? 1 : 2);
  }
  report.writer.Reset();
  DSEC_LET(const std::string complaint, ReadUpTo(report.reader.Get(), 4096));
  if (!complaint.empty()) return Fail(Code::kInternal, complaint);
  return static_cast<pid_t>(pid);
}

Result<Fd> OpenWorkGroup() { return OpenDir(AT_FDCWD, kWork); }

void FreezeWork(bool frozen) {
  std::ignore = WriteFile(AT_FDCWD, std::string(kWork) + "/cgroup.freeze", frozen ? "1" : "0");
}

Result<Fd> ConnectToGuest() {
  DSEC_LET(Fd stream,
           SysFd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "open a socket"));
  DSEC_TRY(Sys(connect(stream.Get(), reinterpret_cast<const sockaddr*>(&kGuestAddress),
                       sizeof kGuestAddress),
               "reach the guest"));
  return stream;
}

Result<> DropColdCache() {
  constexpr int64_t kWorthDropping = 4 << 20;
  DSEC_LET(const Fd work, OpenDir(AT_FDCWD, kWork));
  DSEC_LET(const std::string stat, ReadFile(work.Get(), "memory.stat"));
  const int64_t cold = NumberAfter(stat, "inactive_file").value_or(0);
  if (cold < kWorthDropping) return {};
  std::ignore =
      WriteFile(work.Get(), "memory.reclaim", std::to_string(cold / 2));  // It may find less.
  // Only large runs of free pages are reported to the host.
  return WriteFile(AT_FDCWD, "/proc/sys/vm/compact_memory", "1");
}

}  // namespace dsec::machine
