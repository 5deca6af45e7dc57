#include "jail/workshop.h"

#include <linux/limits.h>
#include <linux/posix_acl_xattr.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>

#include "base/files.h"
#include "base/text.h"

namespace dsec::jail {
namespace {

// In /own/proc. One of each covers all, since an inode costs a kilobyte.
constexpr const char* kEmptyFile = ".file";
constexpr const char* kEmptyFolder = ".folder";

struct Device {
  const char* name;
  unsigned major;
  unsigned minor;
};
constexpr std::array kDevices = std::to_array<Device>({{"null", 1, 3},
                                                       {"zero", 1, 5},
                                                       {"full", 1, 7},
                                                       {"random", 1, 8},
                                                       {"urandom", 1, 9},
                                                       {"tty", 5, 0}});
constexpr std::array kLinks =
    std::to_array<std::pair<const char*, const char*>>({{"fd", "/proc/self/fd"},
                                                        {"stdin", "/proc/self/fd/0"},
                                                        {"stdout", "/proc/self/fd/1"},
                                                        {"stderr", "/proc/self/fd/2"},
                                                        {"ptmx", "pts/ptmx"}});

Result<> PrepareDevices() {
  for (const Device& device : kDevices) {
    const std::string path = std::string("/own/dev/") + device.name;
    DSEC_TRY(Sys(mknod(path.c_str(), S_IFCHR | 0666, makedev(device.major, device.minor)), "make",
                 path));
  }
  for (const auto& [name, target] : kLinks) {
    DSEC_TRY(Sys(symlink(target, (std::string("/own/dev/") + name).c_str()), "link", name));
  }
  DSEC_TRY(MakeDir(AT_FDCWD, "/own/dev/shm", 01777));
  return Bind("/own/dev", "/own/dev");
}

Result<std::optional<struct stat>> Examine(const std::string& path) {
  struct stat status{};
  if (lstat(path.c_str(), &status) == 0) return status;
  if (errno == ENOENT) return std::nullopt;
  return SystemFailure("examine", path);
}

// Linux 6.1 shows the ids in an ACL of an idmapped mount as the layer has them.
Result<> ShiftAcl(std::span<char> acl) {
  struct stat ours{};
  DSEC_TRY(Sys(stat("/own/top", &ours), "examine /own/top"));
  posix_acl_xattr_entry entry{};
  for (size_t at = sizeof(posix_acl_xattr_header); at + sizeof entry <= acl.size();
       at += sizeof entry) {
    std::memcpy(&entry, &acl[at], sizeof entry);
    if (entry.e_id < Identity::kOwnIds) entry.e_id += ours.st_uid;
    std::memcpy(&acl[at], &entry, sizeof entry);
  }
  return {};
}

Result<> CopyXattrs(const std::string& from, const std::string& to) {
  const ssize_t size = llistxattr(from.c_str(), nullptr, 0);
  if (size == 0 || (size < 0 && errno == EOPNOTSUPP)) return {};
  DSEC_TRY(Sys(size, "list the xattrs of", from));
  std::string names(size, '\0');
  DSEC_TRY(Sys(llistxattr(from.c_str(), names.data(), names.size()), "list the xattrs of", from));
  for (const std::string_view word : Split(names, '\0')) {
    if (word.empty() || word.starts_with("trusted.")) continue;
    const std::string name(word);
    std::string value(XATTR_SIZE_MAX, '\0');
    const ssize_t length = lgetxattr(from.c_str(), name.c_str(), value.data(), value.size());
    DSEC_TRY(Sys(length, "read the xattr", name));
    if (name.starts_with("system.posix_acl_")) DSEC_TRY(ShiftAcl(std::span(value).first(length)));
    // tmpfs takes user.* only from Linux 6.6 on, and no ACL with an id that the sandbox lacks.
    if (lsetxattr(to.c_str(), name.c_str(), value.data(), length, 0) != 0 && errno != EOPNOTSUPP &&
        errno != EINVAL) {
      return SystemFailure("copy the xattr", name);
    }
  }
  return {};
}

// `theirs` is the highest entry that the image has at the place of our directory `own`.
Result<> Yield(const std::string& own, const std::string& theirs, const struct stat& status) {
  const bool deleted = S_ISCHR(status.st_mode) && status.st_rdev == 0;
  if (deleted) return {};
  if (!S_ISDIR(status.st_mode)) return RemoveTree(AT_FDCWD, own);
  DSEC_TRY(Sys(chown(own.c_str(), status.st_uid, status.st_gid), "set the owner of", own));
  DSEC_TRY(Sys(chmod(own.c_str(), status.st_mode & ALLPERMS), "set the mode of", own));
  return CopyXattrs(theirs, own);
}

}  // namespace

Result<> Mount(const char* type, const std::string& target, unsigned long flags,
               const std::string& options) {
  return Sys(mount(type, target.c_str(), type, flags, options.c_str()), "mount", type);
}

Result<> Bind(const std::string& source, const std::string& target) {
  return Sys(mount(source.c_str(), target.c_str(), nullptr, MS_BIND, nullptr), "bind", target);
}

Result<> Move(int from_dir, const std::string& from, const std::string& target) {
  return Sys(move_mount(from_dir, from.c_str(), AT_FDCWD, target.c_str(),
                        from.empty() ? MOVE_MOUNT_F_EMPTY_PATH : 0),
             "attach", target);
}

Result<> MakeReadOnly(const std::string& path) {
  mount_attr attributes{.attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID};
  return Sys(mount_setattr(AT_FDCWD, path.c_str(), 0, &attributes, sizeof attributes), "seal",
             path);
}

Result<> PivotTo(const char* path) {
  DSEC_TRY(Sys(chdir(path), "enter", path));
  DSEC_TRY(Sys(syscall(SYS_pivot_root, ".", "."), "change the root to", path));
  DSEC_TRY(Sys(umount2(".", MNT_DETACH), "detach the old root"));
  return Sys(chdir("/"), "enter the new root");
}

void CreateAs(const Identity& identity) {
  setfsgid(identity.root);
  setfsuid(identity.root);
}

Result<> WriteOwnFiles(const Message& launch) {
  const auto paths = launch.All(Field::kPath);
  const auto contents = launch.All(Field::kContent);
  for (size_t i = 0; i < paths.size(); ++i) {
    const std::string name(paths[i]);
    const bool mounted = name.starts_with("/proc/") || name.starts_with("/sys/");
    const std::string path = (mounted ? "/own" : "/own/top") + name;
    const mode_t mode = name.starts_with("/proc/") ? 0444 : 0644;
    if (WriteFile(AT_FDCWD, path, contents.at(i), mode)) continue;
    DSEC_TRY(MakeDirs(AT_FDCWD, ParentOf(path), 0755));
    DSEC_TRY(WriteFile(AT_FDCWD, path, contents.at(i), mode));
  }
  return {};
}

Result<> PrepareOwn(const Identity& identity) {
  DSEC_TRY(Mount("tmpfs", "/own", MS_NOSUID, "mode=0755"));
  CreateAs(identity);
  for (const char* path : {"/own/dev", "/own/dev/pts", "/own/proc", "/own/sys", "/own/top",
                           "/own/top/dev", "/own/top/etc", "/own/top/proc", "/own/top/sys"}) {
    DSEC_TRY(MakeDir(AT_FDCWD, path, 0755));
  }
  DSEC_TRY(PrepareDevices());
  DSEC_TRY(MakeDir(AT_FDCWD, std::string("/own/proc/") + kEmptyFolder, 0555));
  DSEC_TRY(WriteFile(AT_FDCWD, std::string("/own/proc/") + kEmptyFile, "", 0444));
  DSEC_TRY(Bind("/own/proc", "/covers"));
  return MakeReadOnly("/covers");
}

Result<> MountTerminals(const std::string& target, uid_t root) {
  constexpr uid_t kTtyGroup = 5;
  return Mount("devpts", target, MS_NOSUID | MS_NOEXEC,
               "ptmxmode=0666,mode=0620,max=256,gid=" + std::to_string(root + kTtyGroup));
}

Result<> CoverProc(const std::string& proc, const std::vector<std::string>& hidden) {
  const std::string inside = proc + "/";
  DSEC_LET(const std::vector<std::string> filled, ListDir(AT_FDCWD, "/covers"));
  for (const std::string& name : hidden) {
    const char* const empty = name.ends_with('/') ? kEmptyFolder : kEmptyFile;
    const std::string cover = std::ranges::binary_search(filled, name) ? name : empty;
    DSEC_TRY(Bind("/covers/" + cover, inside + name));
  }
  DSEC_TRY(Bind(inside + "sys", inside + "sys"));
  return MakeReadOnly(inside + "sys");
}

Result<> AttachLayers(std::span<const Fd> layers) {
  for (size_t i = 0; i < layers.size(); ++i) DSEC_TRY(Move(layers[i].Get(), "", std::to_string(i)));
  return {};
}

Result<> YieldToImage(size_t layers) {
  const std::string own_profiles = "/own/top/etc/profile.d";
  const bool has_profiles = access(own_profiles.c_str(), F_OK) == 0;
  bool highest = true;
  for (size_t i = layers; i-- > 0;) {
    const std::string etc = "/" + std::to_string(i) + "/etc";
    DSEC_LET(const auto status, Examine(etc));
    if (!status) continue;
    if (std::exchange(highest, false)) DSEC_TRY(Yield("/own/top/etc", etc, *status));
    // A layer never changes, so the path below leads through no link.
    if (!has_profiles || !S_ISDIR(status->st_mode)) break;
    const std::string profiles = etc + "/profile.d";
    DSEC_LET(const auto inner, Examine(profiles));
    if (inner) return Yield(own_profiles, profiles, *inner);
    if (lgetxattr(etc.c_str(), "trusted.overlay.opaque", nullptr, 0) > 0) break;
  }
  return {};
}

Result<> PrepareDisk() {
  DSEC_TRY(MakeDir(AT_FDCWD, "/disk/upper", 0755));
  return MakeDir(AT_FDCWD, "/disk/work", 0755);
}

Result<> MountOverlay(size_t layers, bool durable) {
  std::string lower = "own/top";
  for (size_t i = layers; i-- > 0;) lower += ":" + std::to_string(i);
  // redirect_dir lets a directory of the image be renamed. volatile skips every sync.
  return Mount("overlay", "/root", durable ? 0 : MS_NODEV,
               "lowerdir=" + lower + ",upperdir=disk/upper,workdir=disk/work," +
                   "redirect_dir=on,index=off,metacopy=off,xino=on" + (durable ? "" : ",volatile"));
}

}  // namespace dsec::jail
