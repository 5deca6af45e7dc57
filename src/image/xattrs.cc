#include "image/xattrs.h"

#include <archive.h>
#include <archive_entry.h>
#include <linux/limits.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>

#include <algorithm>
#include <cstring>
#include <tuple>
#include <vector>

#include "image/refusal.h"

namespace dsec::image {
namespace {

constexpr const char* kAccessAcl = "system.posix_acl_access";
constexpr const char* kDefaultAcl = "system.posix_acl_default";
// EROFS stores a value's size in 16 bits, and an inode's total in 16 bits of 4-byte units.
constexpr size_t kMaxValueSize = 0xffff;
constexpr size_t kMaxTotalSize = 128 << 10;

using Acl = std::vector<posix_acl_xattr_entry>;

bool IsKept(std::string_view name) {
  if (name == "user." || name == "security." || name == "security.selinux") return false;
  return name.starts_with("user.") || name.starts_with("security.") || name == kAccessAcl ||
         name == kDefaultAcl;
}

uint16_t KernelTag(int tag) {
  switch (tag) {
    case ARCHIVE_ENTRY_ACL_USER_OBJ:
      return ACL_USER_OBJ;
    case ARCHIVE_ENTRY_ACL_USER:
      return ACL_USER;
    case ARCHIVE_ENTRY_ACL_GROUP_OBJ:
      return ACL_GROUP_OBJ;
    case ARCHIVE_ENTRY_ACL_GROUP:
      return ACL_GROUP;
    case ARCHIVE_ENTRY_ACL_MASK:
      return ACL_MASK;
    default:
      return ACL_OTHER;
  }
}

// An ACL that the archive spells out as text, in the kernel's order.
Result<Acl> SpelledAcl(archive_entry* entry, int type) {
  Acl acl;
  if (archive_entry_acl_reset(entry, type) == 0) return acl;
  int found_type = 0;
  int permissions = 0;
  int tag = 0;
  int id = 0;
  const char* name = nullptr;
  while (archive_entry_acl_next(entry, type, &found_type, &permissions, &tag, &id, &name) ==
         ARCHIVE_OK) {
    const bool has_id = tag == ARCHIVE_ENTRY_ACL_USER || tag == ARCHIVE_ENTRY_ACL_GROUP;
    if (has_id && id == ACL_UNDEFINED_ID) {
      return Invalid("its ACL names " + Quoted(name != nullptr ? name : "") +
                     " without a number; make the archive with `tar --xattrs`");
    }
    acl.push_back({KernelTag(tag), static_cast<uint16_t>(permissions & 07),
                   static_cast<uint32_t>(has_id ? id : ACL_UNDEFINED_ID)});
  }
  std::ranges::sort(acl, {}, [](const auto& rule) { return std::tuple(rule.e_tag, rule.e_id); });
  return acl;
}

constexpr std::string_view kAclVersion{"\2\0\0\0", 4};

std::string Encode(const Acl& acl) {
  return std::string(kAclVersion)
      .append(reinterpret_cast<const char*>(acl.data()), acl.size() * sizeof(Acl::value_type));
}

Result<Acl> DecodeAcl(std::string_view bytes) {
  if (!bytes.starts_with(kAclVersion) || bytes.size() % sizeof(Acl::value_type) != 4) {
    return Invalid("its ACL is malformed");
  }
  Acl acl(bytes.size() / sizeof(Acl::value_type));
  bytes.copy(reinterpret_cast<char*>(acl.data()), bytes.size(), kAclVersion.size());
  return acl;
}

Result<Acl> ReadAcl(archive_entry* entry, int type, const char* name, Xattrs& xattrs) {
  if (const auto raw = xattrs.find(name); raw != xattrs.end()) return DecodeAcl(raw->second);
  DSEC_LET(Acl acl, SpelledAcl(entry, type));
  if (!acl.empty()) xattrs[name] = Encode(acl);
  return acl;
}

}  // namespace

Result<> ReadXattrs(archive_entry* entry, Attributes& attributes, Xattrs& marks) {
  Xattrs& xattrs = attributes.xattrs;
  const char* name = nullptr;
  const void* value = nullptr;
  size_t size = 0;
  archive_entry_xattr_reset(entry);
  while (archive_entry_xattr_next(entry, &name, &value, &size) == ARCHIVE_OK) {
    const std::string_view bytes(static_cast<const char*>(value), size);
    if (IsKept(name)) xattrs[name] = bytes;
    if (std::string_view(name).starts_with("trusted.")) marks[name] = bytes;
  }

  DSEC_TRY(ReadAcl(entry, ARCHIVE_ENTRY_ACL_TYPE_DEFAULT, kDefaultAcl, xattrs));
  DSEC_LET(const Acl access, ReadAcl(entry, ARCHIVE_ENTRY_ACL_TYPE_ACCESS, kAccessAcl, xattrs));
  // libarchive puts the owning group's rule in the mode, where Linux expects the mask.
  for (const auto& rule : access) {
    if (rule.e_tag != ACL_MASK) continue;
    attributes.mode = (attributes.mode & ~S_IRWXG) | ((rule.e_perm & 07) << 3);
  }

  size_t total = 0;
  for (const auto& [key, bytes] : xattrs) {
    total += key.size() + bytes.size() + 8;
    if (key.size() > XATTR_NAME_MAX || bytes.size() > kMaxValueSize || total > kMaxTotalSize) {
      return Invalid("its xattr " + Quoted(key) +
                     " is past the 255 bytes of a name, 65535 of a value or 128 KiB of all");
    }
  }
  return {};
}

}  // namespace dsec::image
