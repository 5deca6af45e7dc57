#pragma once

#include <string>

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

}  // namespace dsec::vm
