#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace dsec {

// A path inside a sandbox. A relative one starts at the sandbox's working directory.
struct FileRef {
  std::string path;
  // If set, the operation has this user's rights. Otherwise it has root's, and what it creates
  // belongs to the sandbox's user.
  std::string user;
  std::string op_id;  // Repeating a change with it does nothing. Empty to do it again.
  std::string owner;  // Without `user`: whom what it creates belongs to instead.
};

enum class FileType : uint8_t { kFile, kDirectory, kSymlink, kOther };
std::string_view NameOf(FileType type);

// Describes a link itself, not what it points to.
struct FileInfo {
  std::string name;
  FileType type = FileType::kFile;
  int64_t size = 0;
  int mode = 0;  // Permission bits.
  int64_t uid = 0;
  int64_t gid = 0;
  double modified_at = 0;
  std::string target;                   // Of a link.
  std::optional<FileType> target_type;  // Unless it dangles.
  std::string owner;                    // A name, or else the number; like the next.
  std::string group;
};

// A user as the sandbox's own files have it.
struct UserInfo {
  std::string name;
  std::string home;
};

struct FileEvent {
  enum class Kind : uint8_t { kCreate, kWrite, kRemove, kRename, kChmod };

  Kind kind = Kind::kCreate;  // A move is a kRename of the old name and a kCreate of the new.
  std::string name;           // Relative to the watched directory.
};

}  // namespace dsec
