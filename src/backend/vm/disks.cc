#include "backend/vm/disks.h"

#include <linux/fs.h>
#include <sys/ioctl.h>

#include "backend/container/changes.h"
#include "backend/vm/cache.h"
#include "base/files.h"
#include "base/subprocess.h"
#include "base/text.h"

namespace dsec::vm {

// As few blocks as can be are written: the file is sparse, and so reads as zeros.
Result<> FormatDisk(const std::string& path, int64_t size) {
  DSEC_TRY(Sys(truncate(path.c_str(), size), "size", path));
  DSEC_TRY(RunProgram(
      {"mke2fs", "-q", "-t", "ext4", "-b", "4096", "-I", "256", "-i", "8192", "-m", "0", "-O",
       "sparse_super2,^resize_inode", "-E",
       "nodiscard,lazy_itable_init=1,lazy_journal_init=1,num_backup_sb=0,packed_meta_blocks=1",
       path}));
  return {};
}

Result<> FormatOverlay(const std::string& path, int64_t size) {
  DSEC_TRY(RunProgram({"qemu-img", "create", "-q", "-f", "qcow2", path, std::to_string(size)}));
  return {};
}

Result<> CopyDisk(int from, int to, bool share) {
  return share && ioctl(to, FICLONE, from) == 0 ? Ok() : CopySparsely(from, to);
}

Result<BootDisk> OpenBootDisk(const MountedLayer& layer) {
  Result<Fd> file = OpenAt(AT_FDCWD, (layer.path + "/").append(kDiskFile), O_RDONLY | O_NOFOLLOW);
  if (!file) return container::LayerFailure(file.error());
  const Result<std::string> head = ReadAt(file->Get(), 0, kDiskHeadSize);
  if (!head) return container::LayerFailure(head.error());
  DSEC_LET(const DiskFormat format, ExamineDisk(*head, lseek(file->Get(), 0, SEEK_END)));
  return BootDisk{std::move(*file), format};
}

}  // namespace dsec::vm
