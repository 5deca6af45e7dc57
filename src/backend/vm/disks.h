#pragma once

#include <string>

#include "backend/container/cells.h"
#include "base/fd.h"
#include "model/disk_image.h"
#include "model/layer_mounts.h"

// The files that machines write to. The host makes and copies them, and never looks inside one that
// a machine has had. Blocks.
namespace dsec::vm {

// `path` is an empty file.
Result<> FormatDisk(const std::string& path, int64_t size);
Result<> FormatOverlay(const std::string& path, int64_t size);

// Shares their blocks if it may and can. A quota then counts an overwritten block twice for a
// while.
Result<> CopyDisk(int from, int to, bool share);

struct BootDisk {
  Fd file;
  DiskFormat format;
};
Result<BootDisk> OpenBootDisk(const MountedLayer& layer);

// A disk of the pool that no cell has. It is removed with this.
class ScratchDisk {
 public:
  static Result<std::unique_ptr<ScratchDisk>> Make(container::Cells& cells);
  ScratchDisk(const ScratchDisk&) = delete;
  ScratchDisk& operator=(const ScratchDisk&) = delete;
  ~ScratchDisk();

  const std::string& Name() const { return name_; }
  std::string PathOf(const std::string& file) const {
    return cells_.Pool().PathOfDisk(name_) + "/" + file;
  }

 private:
  explicit ScratchDisk(container::Cells& cells);

  container::Cells& cells_;
  std::string name_;
};

}  // namespace dsec::vm
