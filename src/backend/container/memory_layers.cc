#include "backend/container/memory_layers.h"

#include <fmt/core.h>
#include <sys/mount.h>

#include "base/files.h"

namespace dsec::container {

Result<> MemoryLayers::Mount(const std::string& mount_point, int64_t size) {
  path_ = mount_point;
  DSEC_TRY(MakeDir(AT_FDCWD, path_, 0700));
  const std::string options = fmt::format("mode=0700,size={},nr_inodes={}", size, size / 4096);
  const auto attach = [&](const std::string& all) {
    return Sys(mount("tmpfs", path_.c_str(), "tmpfs", MS_NODEV | MS_NOATIME, all.c_str()), "mount",
               path_);
  };
  // Larger pages are filled sooner, where the kernel has them.
  return attach(options + ",huge=within_size") ? Ok() : attach(options);
}

Result<std::string> MemoryLayers::Make(const std::string& cell, const jail::Jail& jail) {
  if (!ownable_) DSEC_TRY(jail.CheckOwnable(path_));
  ownable_ = true;
  std::string path = path_ + "/" + cell;
  DSEC_TRY(MakeDir(AT_FDCWD, path, 0755));
  return path;
}

Result<> MemoryLayers::Remove(const std::string& cell) const {
  return RemoveTree(AT_FDCWD, path_ + "/" + cell);
}

}  // namespace dsec::container
