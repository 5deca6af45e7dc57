#include "backend/fncall/keeper/keeper.h"

#include <sched.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <csignal>

#include "backend/fncall/keeper/chamber.h"
#include "backend/fncall/keeper/orders.h"
#include "base/files.h"
#include "base/subprocess.h"
#include "jail/confine.h"
#include "jail/privileges.h"
#include "jail/workshop.h"
#include "wire/protocol.h"

namespace dsec::fncall {
namespace {

using jail::Field;
using jail::Parcel;

struct Workshop {
  jail::Identity identity;
  Fd user_namespace;
  std::vector<std::string> hidden;
  std::string filter;
  size_t layers = 0;
};

// Calls follow one another here, so all that they share is read-only to them.
Result<> Seal(const char* path) {
  mount_attr attributes{.attr_set = MOUNT_ATTR_RDONLY};
  return Sys(mount_setattr(AT_FDCWD, path, 0, &attributes, sizeof attributes), "seal", path);
}

Result<Workshop> SetUp(int socket) {
  DSEC_LET(Parcel prepare, jail::ReceiveParcel(socket));
  const std::span<const Fd> layers = std::span(prepare.fds).subspan(jail::kCgroup + 1);
  Workshop shop{.identity = {static_cast<uid_t>(prepare.message.Int(Field::kRoot)),
                             static_cast<uid_t>(prepare.message.Int(Field::kOwner))},
                .user_namespace = std::move(prepare.fds.at(jail::kUser)),
                .hidden = prepare.message.Texts(Field::kHidden),
                .filter = prepare.message.Text(Field::kFilter),
                .layers = layers.size()};
  DSEC_TRY(Sys(setsid(), "start a session"));
  DSEC_TRY(Sys(prctl(PR_SET_NAME, "dsec-keeper"), "take a name"));
  DSEC_TRY(jail::ResetLimits());
  DSEC_TRY(jail::Join(prepare, {jail::kNet, jail::kIpc, jail::kUts, jail::kCgroup}));
  DSEC_TRY(jail::AttachLayers(layers));
  DSEC_TRY(jail::PrepareOwn(shop.identity));
  DSEC_TRY(Seal("/own/dev"));
  // The kernel lets a user namespace mount /proc only where one is already in full view.
  DSEC_TRY(jail::Mount("proc", "/proc", jail::kInert, "hidepid=invisible"));
  return shop;
}

// Only the host's root can make an overlay that honours the layers' opaque directories.
Result<> StackLayers(const Workshop& shop) {
  DSEC_TRY(Sys(unshare(CLONE_NEWNS), "make a mount namespace"));
  DSEC_TRY(jail::Mount("tmpfs", "/disk", 0, "mode=0755,size=0,nr_inodes=0"));
  jail::CreateAs(shop.identity);
  DSEC_TRY(jail::PrepareDisk());
  DSEC_TRY(MakeDir(AT_FDCWD, "/disk/shm", 01777));
  return jail::MountOverlay(shop.layers);
}

Result<> EnterChamberRoot(const Workshop& shop, bool for_call) {
  // The copy of a mount that a user namespace got from the host cannot become its root.
  DSEC_TRY(jail::Bind("/root", "/root"));
  DSEC_TRY(jail::Bind("/own/dev", "/root/dev"));
  DSEC_TRY(jail::Bind("/own/sys", "/root/sys"));
  DSEC_TRY(jail::MakeReadOnly("/root/sys"));
  if (for_call) {
    DSEC_TRY(jail::Bind("/disk/shm", "/root/dev/shm"));
    DSEC_TRY(jail::MountTerminals("/root/dev/pts", 0));
    DSEC_TRY(jail::Mount("proc", "/root/proc", jail::kInert, ""));
  } else {
    // Calls reach the interpreter's program through /proc/self/exe.
    DSEC_TRY(jail::MakeReadOnly("/root"));
    DSEC_TRY(jail::Bind("/proc", "/root/proc"));
  }
  DSEC_TRY(jail::CoverProc("/root/proc", shop.hidden));
  return jail::PivotTo("/root");
}

// The namespaces must belong to the lane's user namespace, or the interpreter could not join them.
// That gives a call no say in them: it lacks CAP_SYS_ADMIN and CAP_NET_ADMIN.
Result<> Build(Workshop& shop, Parcel& order) {
  const bool for_call = order.message.Is(Order::kChamber);
  DSEC_TRY(StackLayers(shop));
  DSEC_TRY(jail::BecomeOwner(shop.identity.owner));
  DSEC_TRY(Sys(setns(shop.user_namespace.Get(), CLONE_NEWUSER), "join the user namespace"));
  shop.user_namespace.Reset();
  const long own = for_call ? CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC : 0;
  const long pid = syscall(SYS_clone, own | CLONE_NEWNS | SIGCHLD, 0, 0, 0, 0);
  DSEC_TRY(Sys(pid, "make a call's namespaces"));
  if (pid != 0) return {};

  setfsgid(0);
  setfsuid(0);
  if (for_call) DSEC_TRY(jail::RaiseLoopback());
  DSEC_TRY(EnterChamberRoot(shop, for_call));
  // A warm call inherits the interpreter's filter. Its PID 1 starts nothing, so saves the time.
  if (!order.message.Has(Item::kWarm)) DSEC_TRY(jail::InstallFilter(shop.filter));
  DSEC_TRY(jail::DropCapabilities(for_call ? jail::Extra::kNone : jail::Extra::kJoining));
  return for_call ? ServeChamber(order) : BecomeInterpreter(order);
}

void Report(const Parcel& order, const Result<>& result) {
  if (result) return;
  // If this fails too, the server has gone.
  std::ignore = jail::SendParcel(order.fds.at(kControl).Get(), wire::Encode(result), {});
}

}  // namespace

Result<> Keep(int socket) {
  DSEC_LET(Workshop shop, SetUp(socket));
  signal(SIGCHLD, SIG_IGN);
  DSEC_TRY(jail::ReportDone(socket));
  bool first_view = true;  // The only one with files in /etc.
  while (true) {
    DSEC_LET(Parcel order, jail::ReceiveParcel(socket));
    if (order.message.Is(Order::kView)) {
      DSEC_TRY(jail::WriteOwnFiles(order.message));
      if (std::exchange(first_view, false)) DSEC_TRY(jail::YieldToImage(shop.layers));
      DSEC_TRY(jail::ReportDone(socket));
      continue;
    }
    const pid_t pid = fork();
    Report(order, Sys(pid, "start a process"));
    if (pid != 0) continue;
    close(socket);
    signal(SIGCHLD, SIG_DFL);
    Report(order, Build(shop, order));
    _exit(0);
  }
}

}  // namespace dsec::fncall
