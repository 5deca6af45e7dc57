#include "backend/container/pax.h"

#include <fmt/format.h>
#include <sys/sysmacros.h>
#include <tar.h>

#include <cstdint>

#include "base/base64.h"

namespace dsec::container {
namespace {

// A record starts with its length, which counts its own digits.
std::string PaxRecord(std::string_view key, std::string_view value) {
  const std::string rest = fmt::format(" {}={}\n", key, value);
  size_t length = rest.size();
  while (length != rest.size() + std::to_string(length).size()) ++length;
  return std::to_string(length) + rest;
}

// In libarchive's form, which unlike SCHILY's can hold any name: percent signs, then base 64.
std::string XattrRecord(std::string_view name, std::string_view value) {
  std::string key = "LIBARCHIVE.xattr.";
  for (const char byte : name) key += fmt::format("%{:02X}", static_cast<uint8_t>(byte));
  return PaxRecord(key, ToBase64(value));
}

char TypeOf(const Change& change) {
  const mode_t mode = change.status.st_mode;
  if (!change.hard_link.empty()) return LNKTYPE;
  if (S_ISDIR(mode)) return DIRTYPE;
  if (S_ISLNK(mode)) return SYMTYPE;
  if (S_ISCHR(mode)) return CHRTYPE;
  if (S_ISBLK(mode)) return BLKTYPE;
  return S_ISFIFO(mode) ? FIFOTYPE : REGTYPE;
}

// Its names are stand-ins for those in the records.
std::string UstarBlock(char type, mode_t mode, uint64_t size, dev_t device) {
  enum : uint16_t {
    kName = 0,
    kMode = 100,
    kUid = 108,
    kGid = 116,
    kSize = 124,
    kTime = 136,
    kSum = 148,
    kType = 156,
    kLink = 157,
    kMagic = 257,
    kVersion = 263,
    kMajor = 329,
    kMinor = 337
  };
  std::string block(kTarBlock, '\0');
  const auto put = [&](size_t at, std::string_view text) { block.replace(at, text.size(), text); };
  const auto octal = [&](size_t at, uint64_t number) { put(at, fmt::format("{:07o}", number)); };
  put(kName, "-");
  if (type == LNKTYPE || type == SYMTYPE) put(kLink, "-");
  octal(kMode, mode & ALLPERMS);
  for (const size_t unused : {kUid, kGid, kTime}) octal(unused, 0);
  if (size >> 33 == 0) {
    put(kSize, fmt::format("{:011o}", size));
  } else {  // Too large for 11 digits, so binary, as the top bit says.
    block[kSize] = '\x80';
    for (size_t at = kTime - 1; size != 0; size >>= 8) block[at--] = static_cast<char>(size);
  }
  block[kType] = type;
  put(kMagic, TMAGIC);
  put(kVersion, TVERSION);
  octal(kMajor, major(device));
  octal(kMinor, minor(device));
  put(kSum, "        ");
  uint32_t sum = 0;
  for (const char byte : block) sum += static_cast<uint8_t>(byte);
  put(kSum, fmt::format("{:06o}{}", sum, '\0'));
  return block;
}

}  // namespace

std::string PaxHeader(const Change& change, const std::deque<Extent>& extents) {
  const struct stat& status = change.status;
  std::string records = PaxRecord("hdrcharset", "BINARY");
  records += PaxRecord("path", change.path);
  if (const std::string link = change.symlink + change.hard_link; !link.empty()) {
    records += PaxRecord("linkpath", link);
  }
  records += PaxRecord("uid", std::to_string(status.st_uid));
  records += PaxRecord("gid", std::to_string(status.st_gid));
  records +=
      PaxRecord("mtime", fmt::format("{}.{:09}", status.st_mtim.tv_sec, status.st_mtim.tv_nsec));
  for (const auto& [name, value] : change.xattrs) records += XattrRecord(name, value);

  off_t data = 0;
  for (const Extent& extent : extents) data += extent.end - extent.start;
  std::string map;
  if (change.content && data < status.st_size) {
    records += PaxRecord("GNU.sparse.major", "1") + PaxRecord("GNU.sparse.minor", "0");
    records += PaxRecord("GNU.sparse.realsize", std::to_string(status.st_size));
    map = fmt::format("{}\n", extents.size());
    for (const Extent& extent : extents) {
      map += fmt::format("{}\n{}\n", extent.start, extent.end - extent.start);
    }
    map += TarPadding(map.size());
  }
  return UstarBlock('x', 0, records.size(), 0) + records + TarPadding(records.size()) +
         UstarBlock(TypeOf(change), status.st_mode, map.size() + data, status.st_rdev) + map;
}

}  // namespace dsec::container
