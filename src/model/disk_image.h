#pragma once

#include <cstdint>
#include <string_view>

#include "base/result.h"

// A bootable disk is an image of one layer, which holds nothing but this file.
namespace dsec {

inline constexpr std::string_view kDiskFile = ".dsec-disk";
inline constexpr size_t kDiskHeadSize = 512;

struct DiskFormat {
  bool qcow2 = false;
  int64_t size = 0;  // As its machine sees it.
};

// From a file's first kDiskHeadSize bytes.
bool LooksLikeDisk(std::string_view head);
// Refuses, as kInvalidImage, a disk that would have QEMU read any other file, or ask for a key.
Result<DiskFormat> ExamineDisk(std::string_view head, int64_t file_size);

}  // namespace dsec
