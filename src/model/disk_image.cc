#include "model/disk_image.h"

namespace dsec {
namespace {

// Places in the header of QEMU's docs/interop/qcow2.txt, whose numbers are big-endian.
constexpr std::string_view kQcowMagic = "QFI\xfb";
constexpr size_t kVersionAt = 4;
constexpr size_t kBackingFileAt = 8;
constexpr size_t kSizeAt = 24;
constexpr size_t kEncryptionAt = 32;
constexpr size_t kIncompatibleAt = 72;
constexpr uint64_t kExternalData = 1 << 2;

uint64_t BigEndian(std::string_view head, size_t at, size_t size) {
  uint64_t number = 0;
  for (const unsigned char byte : head.substr(at, size)) number = (number << 8) | byte;
  return number;
}

Failure BadDisk(const char* why) {
  return Fail(Code::kInvalidImage, std::string("the disk ") + why);
}

}  // namespace

bool LooksLikeDisk(std::string_view head) {
  if (head.size() < kDiskHeadSize) return false;
  // A tar's first block ends in padding, and what is compressed starts with its own mark.
  for (const std::string_view mark : {"\x1f\x8b", "\x28\xb5\x2f\xfd", "\xfd\x37zXZ", "BZh"}) {
    if (head.starts_with(mark)) return false;
  }
  // pzstd starts with one of zstd's sixteen skippable frames.
  if ((head[0] & 0xf0) == 0x50 && head.substr(1, 3) == "\x2a\x4d\x18") return false;
  return head.starts_with(kQcowMagic) || head.substr(kDiskHeadSize - 2, 2) == "\x55\xaa";
}

Result<DiskFormat> ExamineDisk(std::string_view head, int64_t file_size) {
  constexpr uint64_t kLargest = uint64_t{1} << 44;
  if (!LooksLikeDisk(head)) return BadDisk("is neither qcow2 nor raw with a boot sector");
  if (!head.starts_with(kQcowMagic)) return DiskFormat{.size = file_size};
  const uint64_t version = BigEndian(head, kVersionAt, 4);
  if (version != 2 && version != 3) return BadDisk("is neither version 2 nor 3 of qcow2");
  if (BigEndian(head, kBackingFileAt, 8) != 0) {
    return BadDisk("names a backing file; flatten it with `qemu-img convert -O qcow2`");
  }
  if (version == 3 && (BigEndian(head, kIncompatibleAt, 8) & kExternalData) != 0) {
    return BadDisk("names an external data file; flatten it with `qemu-img convert -O qcow2`");
  }
  if (BigEndian(head, kEncryptionAt, 4) != 0) return BadDisk("is encrypted");
  const uint64_t size = BigEndian(head, kSizeAt, 8);
  if (size == 0 || size > kLargest) return BadDisk("is empty, or larger than 16 TiB");
  return DiskFormat{true, static_cast<int64_t>(size)};
}

}  // namespace dsec
