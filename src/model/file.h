#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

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

// How one path differs from a sandbox's layers.
struct FileChange {
  enum class Kind : uint8_t { kAdded, kModified, kRemoved };

  std::string path;
  Kind kind = Kind::kAdded;
  FileType type = FileType::kFile;  // What it was, if it is removed.
  int64_t size = 0;                 // 0 for a directory, and for what is removed.
};
std::string_view NameOf(FileChange::Kind kind);

struct ChangeQuery {
  std::string path = "/";  // Only this and what is beneath it. No link in it is followed.
  size_t limit = 1000;
};

struct FileChanges {
  std::vector<FileChange> changes;  // By path.
  bool truncated = false;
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
