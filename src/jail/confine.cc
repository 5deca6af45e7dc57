#include "jail/confine.h"

#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <array>

#include "base/files.h"
#include "base/subprocess.h"
#include "jail/mounts.h"
#include "jail/privileges.h"
#include "jail/view.h"

namespace dsec::jail {
namespace {

// The program gets the socket as its standard error, and the named descriptors after it. The
// last name is for the filter's notices.
Result<> Exec(const Parcel& prepare, int socket, int notices) {
  std::vector<int> fds = {-1, -1, socket};
  for (size_t i = kSlots; i < prepare.fds.size(); ++i) fds.push_back(prepare.fds[i].Get());
  fds.push_back(notices);
  const int program = static_cast<int>(fds.size());
  fds.push_back(prepare.fds.at(kProgram).Get());
  DSEC_TRY(ArrangeDescriptors(fds));
  DSEC_TRY(Sys(fcntl(program, F_SETFD, FD_CLOEXEC), "hide the program"));
  std::vector<std::string> argv = prepare.message.Texts(Field::kRole);
  argv.insert(argv.begin(), "dsec-guest");
  std::array<char*, 1> no_environment{};
  return Sys(execveat(program, "", PointersTo(argv).data(), no_environment.data(), AT_EMPTY_PATH),
             "run the sandbox's first program");
}

// Every descendant inherits both. A kernel that lacks one answers EINVAL, or ENODEV without SMT.
Result<> ChooseSharing(const Message& prepare) {
  const auto if_possible = [](int status, std::string_view action) {
    return errno == EINVAL || errno == ENODEV ? Ok() : Sys(status, action);
  };
  if (prepare.Has(Field::kOwnCore)) {
    DSEC_TRY(if_possible(
        prctl(PR_SCHED_CORE, PR_SCHED_CORE_CREATE, 0, PR_SCHED_CORE_SCOPE_THREAD_GROUP, 0),
        "take a core-scheduling cookie"));
  }
  if (!prepare.Has(Field::kMerge)) return {};
  return if_possible(prctl(kSetMemoryMerge, 1, 0, 0, 0), "allow merging");
}

}  // namespace

Result<> RaiseLoopback() {
  DSEC_LET(const Fd handle, SysFd(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "open a socket"));
  ifreq request{.ifr_ifrn = {"lo"}};
  request.ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING;
  return Sys(ioctl(handle.Get(), SIOCSIFFLAGS, &request), "bring up loopback");
}

Result<> Join(const Parcel& prepare, std::initializer_list<Slot> namespaces) {
  for (const Slot slot : namespaces) {
    DSEC_TRY(Sys(setns(prepare.fds.at(slot).Get(), 0), "join a namespace"));
  }
  return {};
}

Result<> ResetLimits() {
  constexpr rlim_t kMostFiles = 65536;  // Some programs close every possible descriptor.
  constexpr rlim_t kStack = 8 << 20;
  constexpr rlim_t kNoCore = 1;  // Unlike 0, this also keeps a dump from the host's helper.
  for (const auto& [resource, wanted] :
       {std::pair{RLIMIT_NOFILE, kMostFiles}, std::pair{RLIMIT_STACK, kStack},
        std::pair{RLIMIT_CORE, kNoCore}}) {
    rlimit limit{};
    DSEC_TRY(Sys(getrlimit(resource, &limit), "read a resource limit"));
    limit.rlim_cur = std::min(wanted, limit.rlim_max);
    if (resource == RLIMIT_CORE) limit.rlim_max = limit.rlim_cur;
    DSEC_TRY(Sys(setrlimit(resource, &limit), "set a resource limit"));
  }
  return {};
}

Result<> MakeNamespaces(const Message& request, int socket, int proc) {
  // The kernel counts inotify instances and the like against the namespace's owner.
  DSEC_TRY(BecomeOwner(request.Int(Field::kOwner)));
  DSEC_TRY(
      Sys(unshare(CLONE_NEWUSER | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP),
          "make namespaces"));
  DSEC_TRY(WriteFile(proc, "sys/user/max_user_namespaces", "0"));
  DSEC_TRY(WriteFile(proc, "sys/net/ipv4/ip_unprivileged_port_start", "0"));
  DSEC_TRY(Sys(sethostname(kHostName.data(), kHostName.size()), "set the host name"));
  DSEC_TRY(RaiseLoopback());
  DSEC_TRY(ReportDone(socket));
  DSEC_TRY(ReadUpTo(socket, 1));
  return {};
}

Result<> Confine(int socket) {
  DSEC_LET(const Parcel prepare, ReceiveParcel(socket));
  const Identity identity{static_cast<uid_t>(prepare.message.Int(Field::kRoot)),
                          static_cast<uid_t>(prepare.message.Int(Field::kOwner))};
  DSEC_TRY(Sys(setsid(), "start a session"));
  DSEC_TRY(ResetLimits());
  DSEC_TRY(ChooseSharing(prepare.message));
  DSEC_TRY(Join(prepare, {kNet, kIpc, kUts, kCgroup}));
  DSEC_TRY(PrepareMounts(identity, prepare));
  DSEC_TRY(ReportDone(socket));

  DSEC_LET(const Parcel launch, ReceiveParcel(socket));
  DSEC_TRY(EnterRoot(identity, launch));
  DSEC_TRY(BecomeOwner(identity.owner));
  // Last, so that the mount and PID namespaces are the host's and root inside has no say in them.
  DSEC_TRY(Join(prepare, {kUser}));
  DSEC_LET(const Fd notices, InstallFilter(prepare.message.View(Field::kFilter), true));
  DSEC_TRY(DropCapabilities(Extra::kPlacing));
  DSEC_TRY(PassCapabilitiesOn());
  return Exec(prepare, socket, notices.Get());
}

}  // namespace dsec::jail
