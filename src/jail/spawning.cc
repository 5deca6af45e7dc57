#include "jail/spawning.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <array>
#include <csignal>

#include "base/files.h"
#include "base/subprocess.h"
#include "jail/confine.h"
#include "jail/mounts.h"
#include "jail/privileges.h"

namespace dsec::jail {
namespace {

// The child's socket is its standard error, where the guest too says why it could not start.
[[noreturn]] void RunChild(const Parcel& request, int proc, FirstProcess first) {
  const int socket = dup2(request.fds.at(0).Get(), STDERR_FILENO);
  close(STDIN_FILENO);
  signal(SIGCHLD, SIG_DFL);
  const Result<> result = request.message.Is(Step::kMakeNamespaces)
                              ? MakeNamespaces(request.message, socket, proc)
                              : first(socket);
  _exit(result || WriteAll(socket, result.error().message) ? 0 : 1);
}

// Each request brings the socket and the cgroup for a child, and is answered with its pidfd.
Result<> Spawn(const Parcel& request, int proc, FirstProcess first) {
  const uint64_t flags = request.message.Is(Step::kPrepare) ? CLONE_NEWPID | CLONE_NEWNS : 0;
  Fd pidfd;
  const auto pid = CloneInto(request.fds.at(1).Get(), flags, &pidfd);
  if (pid && *pid == 0) RunChild(request, proc, first);
  Message reply(request.message.Kind<Step>());
  if (!pid) return SendParcel(STDIN_FILENO, reply.Add(Field::kContent, pid.error().message), {});
  return SendParcel(STDIN_FILENO, reply.AddInt(Field::kPid, *pid), {pidfd.Get()});
}

// By system call, because glibc hides two real-time signals, which posix_spawn leaves ignored.
void ResetSignals() {
  const std::array<uint64_t, 4> default_action{};
  for (int number = 1; number < NSIG; ++number) {
    syscall(SYS_rt_sigaction, number, default_action.data(), nullptr, sizeof(uint64_t));
  }
}

// Attached nowhere.
Result<Fd> MountProc() {
  DSEC_LET(const Fd plan, SysFd(fsopen("proc", FSOPEN_CLOEXEC), "prepare a proc file system"));
  DSEC_TRY(Sys(fsconfig(plan.Get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0), "make proc"));
  constexpr int kAttributes = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC;
  return SysFd(fsmount(plan.Get(), FSMOUNT_CLOEXEC, kAttributes), "mount proc");
}

Result<> ServeSpawns(FirstProcess first) {
  DSEC_LET(const Parcel begin, ReceiveParcel(STDIN_FILENO));
  DSEC_TRY(Sys(prctl(PR_SET_NAME, "dsec-spawner"), "take a name"));
  DSEC_TRY(Sys(close_range(3, ~0U, 0), "close the server's descriptors"));
  ResetSignals();
  signal(SIGCHLD, SIG_IGN);
  umask(0);
  // A host that runs out of memory kills in a sandbox before it kills the server.
  DSEC_TRY(WriteFile(AT_FDCWD, "/proc/self/oom_score_adj", "1000"));
  DSEC_LET(Fd proc, MountProc());
  DSEC_TRY(EnterWorkshop());
  DSEC_TRY(KeepCapabilitiesAcrossIds());
  const std::string_view filter = begin.message.View(Field::kFilter);
  if (!filter.empty()) DSEC_TRY(InstallFilter(filter));
  DSEC_TRY(ReportDone(STDIN_FILENO));
  // Each namespace's settings leave entries of the same names in one hash chain, which would make
  // every start slower than the last. They go with their mount.
  constexpr int64_t kSpawnsForEachProc = 128;
  for (int64_t count = 1;; ++count) {
    DSEC_LET(const Parcel request, ReceiveParcel(STDIN_FILENO));
    DSEC_TRY(Spawn(request, proc.Get(), first));
    if (count % kSpawnsForEachProc != 0) continue;
    // The old one still works.
    if (Result<Fd> fresh = MountProc()) proc = std::move(*fresh);
  }
}

}  // namespace

int RunSpawner(FirstProcess first) {
  return WriteAll(STDIN_FILENO, ServeSpawns(first).error().message) ? 1 : 0;
}

}  // namespace dsec::jail
