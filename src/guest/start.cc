#include "guest/start.h"

#include <linux/capability.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <array>
#include <csignal>
#include <map>

#include "base/files.h"
#include "wire/protocol.h"

namespace dsec::guest {
namespace {

// The guest got its capabilities as ambient ones, which commands must not inherit.
Result<> KeepCapabilitiesPrivate() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, 2> rights{};
  DSEC_TRY(Sys(syscall(SYS_capget, &header, rights.data()), "read capabilities"));
  for (auto& half : rights) half.inheritable = 0;
  return Sys(syscall(SYS_capset, &header, rights.data()), "drop inheritable capabilities");
}

// The kernel drops every signal that PID 1 neither handles nor blocks. SIGPIPE is blocked for a
// system on a disk of its own, where the guest is not PID 1.
Result<Fd> WatchChildren() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  sigset_t blocked = signals;
  sigaddset(&blocked, SIGPIPE);
  DSEC_TRY(Sys(sigprocmask(SIG_SETMASK, &blocked, nullptr), "block SIGCHLD"));
  return SysFd(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), "watch children");
}

}  // namespace

Result<Descriptors> Arrive(const char* name, std::span<char*> roles) {
  if (getpid() != 1) return Fail(Code::kUnsupported, "this runs only as a sandbox's PID 1");
  // Its uid has no number in the sandbox, so the workload can never count as its owner. Its pipes
  // and cgroups belong to the sandbox's root.
  setfsgid(0);
  setfsuid(0);
  DSEC_TRY(Sys(prctl(PR_SET_DUMPABLE, 0), "forbid tracing"));
  DSEC_TRY(Sys(prctl(PR_SET_NAME, name), "take a name"));
  DSEC_TRY(KeepCapabilitiesPrivate());
  Descriptors descriptors;
  for (int fd = 3; const std::string_view role : roles) descriptors.emplace_back(role, fd++);
  return descriptors;
}

Result<Holdings> TakeHold(Descriptors descriptors) {
  umask(022);
  std::map<std::string_view, Fd> given;
  std::vector<Fd> legacy_tasks;
  for (auto& [role, fd] : descriptors) {
    (role == wire::role::kJoin ? legacy_tasks.emplace_back() : given[role]) = std::move(fd);
  }
  // Opened first, it fills descriptors 0 and 1.
  DSEC_LET(Fd null, OpenAt(AT_FDCWD, "/dev/null", O_RDWR));
  DSEC_TRY(Sys(dup2(null.Get(), STDOUT_FILENO), "open standard output"));
  Meter meter{
      .oom = {std::move(given[wire::role::kOomKills]), std::move(given[wire::role::kLimitHits]),
              std::move(given[wire::role::kOuterHits])},
      .throttle = std::move(given[wire::role::kThrottle])};
  for (const auto& [file, name] :
       {std::pair{&meter.pressure, "cpu.pressure"}, std::pair{&meter.io_pressure, "io.pressure"},
        std::pair{&meter.memory_pressure, "memory.pressure"}}) {
    file->Reset(openat(given[wire::role::kCommands].Get(), name, O_RDONLY | O_CLOEXEC));
  }
  DSEC_LET(Fd terminals, OpenDir(AT_FDCWD, "/dev/pts"));
  DSEC_LET(Fd child_signals, WatchChildren());
  DSEC_TRY(Sys(dup2(null.Get(), STDERR_FILENO), "close the start-up report"));
  return Holdings{
      {.groups = Groups(std::move(given[wire::role::kCommands]), std::move(legacy_tasks)),
       .meter = std::move(meter),
       .forbidden = {std::move(given[wire::role::kForbidden]),
                     std::move(given[wire::role::kRefusals])},
       .null = std::move(null),
       .terminals = std::move(terminals)},
      std::move(given[wire::role::kListener]),
      std::move(child_signals)};
}

}  // namespace dsec::guest
