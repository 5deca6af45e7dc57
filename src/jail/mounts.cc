#include "jail/mounts.h"

#include <sched.h>
#include <sys/mount.h>

#include "base/files.h"
#include "jail/workshop.h"

namespace dsec::jail {

Result<> EnterPrivateMounts() {
  DSEC_TRY(Sys(unshare(CLONE_NEWNS), "make a mount namespace"));
  // As a slave it still sees what the host mounts and unmounts later.
  return Sys(mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr), "keep mounts private");
}

Result<Fd> CloneIdmapped(const std::string& path, int user_namespace, bool read_only) {
  DSEC_LET(Fd tree, SysFd(open_tree(AT_FDCWD, path.c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC),
                          "clone the mount", path));
  mount_attr attributes{.attr_set = MOUNT_ATTR_IDMAP | MOUNT_ATTR_NODEV,
                        .userns_fd = static_cast<uint64_t>(user_namespace)};
  if (user_namespace < 0)
    attributes = {.attr_set = MOUNT_ATTR_NODEV, .attr_clr = MOUNT_ATTR_NOEXEC};
  if (read_only) attributes.attr_set |= MOUNT_ATTR_RDONLY;
  DSEC_TRY(Sys(mount_setattr(tree.Get(), "", AT_EMPTY_PATH, &attributes, sizeof attributes),
               "idmap", path));
  return tree;
}

Result<> EnterWorkshop() {
  DSEC_TRY(Sys(unshare(CLONE_NEWNS), "make a mount namespace"));
  DSEC_TRY(Sys(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "keep mounts private"));
  DSEC_TRY(Mount("tmpfs", "/sys", kInert, "mode=0755"));
  DSEC_TRY(PivotTo("/sys"));
  for (const char* name : {"covers", "disk", "own", "proc", "root"}) {
    DSEC_TRY(MakeDir(AT_FDCWD, name, 0755));
  }
  for (int i = 0; i < kMaxLayers; ++i) DSEC_TRY(MakeDir(AT_FDCWD, std::to_string(i), 0755));
  return {};
}

Result<> PrepareMounts(const Identity& identity, const Parcel& prepare) {
  DSEC_TRY(Move(prepare.fds.at(kDisk).Get(), "", "/disk"));
  DSEC_TRY(PrepareOwn(identity));
  DSEC_TRY(WriteOwnFiles(prepare.message));
  DSEC_TRY(MountTerminals("/own/dev/pts", identity.root));
  DSEC_TRY(Mount("proc", "/proc", kInert, ""));
  DSEC_TRY(CoverProc("/proc", prepare.message.Texts(Field::kHidden)));
  return PrepareDisk();
}

Result<> EnterRoot(const Identity& identity, const Parcel& launch) {
  CreateAs(identity);
  DSEC_TRY(WriteOwnFiles(launch.message));
  // No signal frees shared memory, so it may take only half of the limit: a command can still run.
  const int64_t shared = launch.message.Int(Field::kMemory) / 2;
  DSEC_TRY(Mount("tmpfs", "/own", MS_REMOUNT | MS_NOSUID,
                 "size=" + std::to_string(shared) + ",nr_inodes=" + std::to_string(shared / 8192)));
  DSEC_TRY(AttachLayers(launch.fds));
  DSEC_TRY(YieldToImage(launch.fds.size()));
  DSEC_TRY(MountOverlay(launch.fds.size()));
  DSEC_TRY(Move(AT_FDCWD, "/own/dev", "/root/dev"));
  DSEC_TRY(Move(AT_FDCWD, "/proc", "/root/proc"));
  DSEC_TRY(Bind("/own/sys", "/root/sys"));
  DSEC_TRY(MakeReadOnly("/root/sys"));
  return PivotTo("/root");
}

}  // namespace dsec::jail
