#include "jail/disk_pool.h"

#include <linux/btrfs.h>
#include <linux/btrfs_tree.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/files.h"
#include "base/loop_device.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "jail/cgroup_files.h"
#include "jail/tree_copy.h"

namespace dsec::jail {
namespace {

constexpr uint64_t kLeastRoom = 64 << 20;

Result<Fd> Format(const std::string& file, int64_t size) {
  DSEC_TRY(RemoveTree(AT_FDCWD, file));
  DSEC_LET(Fd fd, OpenAt(AT_FDCWD, file, O_RDWR | O_CREAT | O_EXCL, 0600));
  DSEC_TRY(Sys(ftruncate(fd.Get(), size), "size the disk pool", file));
  DSEC_TRY(RunProgram(
      {"mkfs.btrfs", "--quiet", "--nodiscard", "--metadata=single", "--data=single", file}));
  return fd;
}

Result<LoopDevice> DeviceFor(int file) {
  DSEC_LET(auto attached, FindLoopDevice(file));
  if (attached) return std::move(*attached);
  return AttachLoopDevice(file);
}

btrfs_ioctl_vol_args Named(const std::string& name) {
  btrfs_ioctl_vol_args arguments{};
  name.copy(arguments.name, sizeof arguments.name - 1);
  return arguments;
}

Result<> RequireRoom(int fd, const std::string& what) {
  struct statvfs status{};
  DSEC_TRY(Sys(fstatvfs(fd, &status), "examine", what));
  if ((status.f_flag & ST_RDONLY) != 0) return Fail(Code::kNodeExhausted, what + " has failed");
  if (status.f_bavail * status.f_frsize >= kLeastRoom) return {};
  return Fail(Code::kNodeExhausted, what + " is full");
}

}  // namespace

Result<DiskPool> DiskPool::Open(const std::string& file, const std::string& mount_point,
                                int64_t size, bool keep) {
  DiskPool pool;
  pool.path_ = mount_point;
  DSEC_LET(pool.file_, keep ? OpenAt(AT_FDCWD, file, O_RDWR) : Format(file, size));
  pool.size_ = lseek(pool.file_.Get(), 0, SEEK_END);
  DSEC_LET(const LoopDevice device, DeviceFor(pool.file_.Get()));
  DSEC_TRY(MakeDirs(AT_FDCWD, mount_point, 0700));
  // Nothing here has to survive a power cut. Discarding hands freed space back to the host.
  if (mount(device.path.c_str(), mount_point.c_str(), "btrfs", MS_NOATIME | MS_NODEV,
            "nobarrier,nodatacow,discard=async") != 0) {
    Error error = SystemFailure("disk limits need btrfs: mount", file).value();
    error.code = Code::kHostUnsupported;
    return Fail(error);
  }
  DSEC_LET(pool.root_, OpenDir(AT_FDCWD, mount_point));
  if (keep) return pool;
  btrfs_ioctl_quota_ctl_args quota{.cmd = BTRFS_QUOTA_CTL_ENABLE};
  DSEC_TRY(Sys(ioctl(pool.root_.Get(), BTRFS_IOC_QUOTA_CTL, &quota), "turn on disk quotas"));
  DSEC_TRY(Sys(ioctl(pool.root_.Get(), BTRFS_IOC_QUOTA_RESCAN_WAIT), "count the pool's use"));
  return pool;
}

Result<std::string> DiskPool::Make(const std::string& name) const {
  btrfs_ioctl_vol_args arguments = Named(name);
  DSEC_TRY(Sys(ioctl(root_.Get(), BTRFS_IOC_SUBVOL_CREATE, &arguments), "make the disk", name));
  return PathOfDisk(name);
}

Result<std::string> DiskPool::Copy(const std::string& origin, const std::string& name) const {
  DSEC_LET(std::string path, Make(name));
  DSEC_LET(const Fd from, OpenDir(root_.Get(), origin));
  DSEC_LET(const Fd to, OpenDir(root_.Get(), name));
  const Result<> copied = CopyWritableLayer(from.Get(), to.Get(), [this] { return CheckRoom(); });
  if (copied) return path;
  DSEC_TRY(CheckRoom());
  return Fail("copy the sandbox's files", copied.error());
}

Result<Fd> DiskPool::MakeScratch() const {
  return OpenAt(root_.Get(), ".", O_RDWR | O_TMPFILE, 0600);
}

Result<> DiskPool::Limit(const std::string& name, int64_t bytes) const {
  DSEC_LET(const Fd disk, OpenDir(root_.Get(), name));
  btrfs_ioctl_qgroup_limit_args arguments{
      .lim = {.flags = BTRFS_QGROUP_LIMIT_MAX_RFER, .max_rfer = static_cast<uint64_t>(bytes)}};
  return Sys(ioctl(disk.Get(), BTRFS_IOC_QGROUP_LIMIT, &arguments), "limit the disk", name);
}

// The quota's own figures lag until a commit, so this tries a write.
bool DiskPool::AtLimit(const std::string& name) const {
  constexpr off_t kProbe = 256 << 10;
  const Result<Fd> file = OpenAt(root_.Get(), name, O_WRONLY | O_TMPFILE, 0600);
  if (!file) return file.error().system_error == EDQUOT;
  return fallocate(file->Get(), 0, 0, kProbe) != 0 && errno == EDQUOT;
}

Result<uint64_t> DiskPool::IdOf(const std::string& name) const {
  btrfs_ioctl_ino_lookup_args lookup{.objectid = BTRFS_FIRST_FREE_OBJECTID};
  DSEC_LET(const Fd disk, OpenDir(root_.Get(), name));
  DSEC_TRY(Sys(ioctl(disk.Get(), BTRFS_IOC_INO_LOOKUP, &lookup), "identify the disk", name));
  return lookup.treeid;
}

Result<int64_t> DiskPool::Used(const std::string& name) const {
  DSEC_LET(const uint64_t id, IdOf(name));
  btrfs_ioctl_fs_info_args info{};
  DSEC_TRY(Sys(ioctl(root_.Get(), BTRFS_IOC_FS_INFO, &info), "identify the disk pool"));
  std::string uuid = Hex({reinterpret_cast<const char*>(info.fsid), sizeof info.fsid});
  for (const size_t at : {20, 16, 12, 8}) uuid.insert(at, "-");
  const std::string quota = "/sys/fs/btrfs/" + uuid + "/qgroups/0_" + std::to_string(id);
  return NumberIn(quota, "referenced") + NumberIn(quota, "rsv_data");
}

Result<> DiskPool::Remove(const std::string& name) const {
  const Result<uint64_t> id = IdOf(name);
  if (!id) return id.error().system_error == ENOENT ? Ok() : Fail(id.error());
  btrfs_ioctl_vol_args arguments = Named(name);
  DSEC_TRY(Sys(ioctl(root_.Get(), BTRFS_IOC_SNAP_DESTROY, &arguments), "remove the disk", name));
  // Older kernels leave the quota behind. Newer ones refuse this, and remove it themselves later.
  btrfs_ioctl_qgroup_create_args quota{.create = 0, .qgroupid = *id};
  ioctl(root_.Get(), BTRFS_IOC_QGROUP_CREATE, &quota);
  return {};
}

Result<std::vector<std::string>> DiskPool::Names() const { return ListDir(root_.Get(), "."); }

Result<> DiskPool::CheckRoom() const {
  DSEC_TRY(RequireRoom(root_.Get(), "the node's disk pool"));
  return RequireRoom(file_.Get(), "the file system of the node's data directory");
}

Result<> DiskPool::Reclaim() const {
  // Unlike syncfs, this also wakes the thread that frees removed subvolumes.
  return Sys(ioctl(root_.Get(), BTRFS_IOC_SYNC), "commit the disk pool");
}

}  // namespace dsec::jail
