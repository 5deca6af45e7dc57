#include "jail/tree_stream.h"

#include <linux/limits.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/files.h"
#include "base/message.h"
#include "base/text.h"
#include "jail/xattrs.h"

namespace dsec::jail {
namespace {

constexpr size_t kPieceSize = 256 << 10;

// An entry is a kMake, a file's kBytes or a directory's entries, and then its kAttributes.
enum class Item : uint8_t { kMake = 1, kBytes, kAttributes, kHardLink, kEnd, kTooLong };
enum class Detail : uint8_t {
  kPath,
  kMode,
  kTarget,
  kOffset,
  kBytes,
  kOwner,
  kTime,
  kName,
  kValue
};

Failure Malformed() { return Fail(Code::kInternal, "the stream of files is malformed"); }

class TreeWriter {
 public:
  TreeWriter(int root, int stream) : root_(root), stream_(stream) {}

  Result<> Run() {
    DSEC_TRY(Queue("."));
    while (!todo_.empty()) {
      const auto [path, listed] = std::move(todo_.back());
      todo_.pop_back();
      DSEC_TRY(Visit(path, listed));
    }
    return WriteAll(stream_, unwritten_ + Message(Item::kEnd).Bytes());
  }

 private:
  Result<> Put(const Message& item) {
    unwritten_ += item.Bytes();
    return unwritten_.size() < kPieceSize ? Ok() : WriteAll(stream_, std::exchange(unwritten_, {}));
  }

  Result<> Queue(const std::string& directory) {
    DSEC_LET(const std::vector<std::string> names, ListDir(root_, directory));
    for (const std::string& name : names) {
      std::string path = directory == "." ? name : std::string(directory).append("/").append(name);
      if (path.size() < PATH_MAX) {
        todo_.emplace_back(std::move(path), false);
      } else {
        DSEC_TRY(
            Put(Message(Item::kTooLong).Add(Detail::kPath, directory).Add(Detail::kName, name)));
      }
    }
    return {};
  }

  Result<> PutContent(int file, off_t size) {
    for (off_t at = 0; (at = lseek(file, at, SEEK_DATA)) >= 0;) {
      const off_t end = std::min(lseek(file, at, SEEK_HOLE), size);
      DSEC_LET(const std::string bytes,
               ReadAt(file, at, std::clamp<off_t>(end - at, 0, kPieceSize)));
      if (bytes.empty()) return {};
      DSEC_TRY(Put(Message(Item::kBytes).AddInt(Detail::kOffset, at).Add(Detail::kBytes, bytes)));
      at += std::ssize(bytes);
    }
    return errno == ENXIO ? Ok() : SystemFailure("look for data");
  }

  Result<> PutAttributes(const std::string& path, int file, const struct stat& status) {
    DSEC_LET(const Xattrs xattrs, ReadXattrs(file));
    Message item(Item::kAttributes);
    item.Add(Detail::kPath, path).AddInt(Detail::kMode, status.st_mode);
    item.AddInt(Detail::kOwner, status.st_uid).AddInt(Detail::kOwner, status.st_gid);
    item.AddInt(Detail::kTime, status.st_mtim.tv_sec).AddInt(Detail::kTime, status.st_mtim.tv_nsec);
    for (const auto& [name, value] : xattrs)
      item.Add(Detail::kName, name).Add(Detail::kValue, value);
    return Put(item);
  }

  Result<> Visit(const std::string& path, bool listed) {
    DSEC_LET(const Fd file, OpenBeneath(root_, path, O_PATH));
    struct stat status{};
    DSEC_TRY(Sys(fstat(file.Get(), &status), "examine", path));
    if (listed) return PutAttributes(path, file.Get(), status);
    const mode_t type = status.st_mode & S_IFMT;
    Message make(Item::kMake);
    make.Add(Detail::kPath, path);
    // What is left out still hides what lay beneath it.
    if (type == S_IFCHR || type == S_IFBLK || type == S_IFSOCK) {
      return Put(make.AddInt(Detail::kMode, S_IFCHR));
    }
    if (type != S_IFDIR && status.st_nlink > 1) {
      const auto [first, is_new] = linked_.try_emplace(status.st_ino, path);
      if (!is_new) {
        return Put(
            Message(Item::kHardLink).Add(Detail::kPath, path).Add(Detail::kTarget, first->second));
      }
    }
    make.AddInt(Detail::kMode, type).AddInt(Detail::kOffset, status.st_size);
    if (type == S_IFLNK) {
      std::array<char, PATH_MAX> target{};
      DSEC_TRY(Sys(readlinkat(file.Get(), "", target.data(), target.size() - 1), "read", path));
      make.Add(Detail::kTarget, target.data());
    }
    DSEC_TRY(Put(make));
    if (type == S_IFDIR) {
      todo_.emplace_back(path, true);
      return Queue(path);
    }
    if (type == S_IFREG) {
      DSEC_LET(const Fd content, OpenBeneath(root_, path, O_RDONLY));
      DSEC_TRY(PutContent(content.Get(), status.st_size));
    }
    return PutAttributes(path, file.Get(), status);
  }

  int root_;
  int stream_;
  std::string unwritten_;
  std::vector<std::pair<std::string, bool>> todo_;  // True for a directory's second visit.
  std::map<ino_t, std::string> linked_;
};

bool IsPlainPath(std::string_view path) {
  const auto odd = [](std::string_view name) {
    return name.empty() || name == "." || name == ".." || name.size() > NAME_MAX;
  };
  return path.size() < PATH_MAX && path.find('\0') == std::string_view::npos &&
         std::ranges::none_of(Split(path, '/'), odd);
}

// Of overlayfs's marks, only those that a container's upper directory could have too.
bool MayKeep(std::string_view name, std::string_view value) {
  if (name == "trusted.overlay.redirect")
    return IsPlainPath(value.substr(value.starts_with('/') ? 1 : 0));
  if (name == "trusted.overlay.origin") return value.empty();
  return name == "trusted.overlay.opaque" || name == "security.capability" ||
         name.starts_with("user.") || name.starts_with("system.posix_acl_");
}

class TreeReader {
 public:
  explicit TreeReader(int root) : root_(root) {}

  Result<> Apply(const Message& item) {
    if (item.Is(Item::kBytes)) {
      DSEC_TRY(Sys(lseek(file_.Get(), item.Int(Detail::kOffset), SEEK_SET), "seek in a file"));
      return WriteAll(file_.Get(), item.View(Detail::kBytes));
    }
    const std::string path = item.Text(Detail::kPath);
    if (!IsPlainPath(path)) return Malformed();
    if (item.Is(Item::kAttributes)) return Finish(path, item);
    if (item.Is(Item::kTooLong)) return MakeStandIn(path, item.Text(Detail::kName));
    DSEC_LET(const Fd parent, OpenBeneath(root_, ParentOf(path), O_PATH | O_DIRECTORY));
    const std::string name(Split(path, '/').back());
    if (item.Is(Item::kMake)) return Make(parent.Get(), name, item);
    const std::string first = item.Text(Detail::kTarget);
    if (!item.Is(Item::kHardLink) || !IsPlainPath(first)) return Malformed();
    DSEC_LET(const Fd origin, OpenBeneath(root_, first, O_PATH));
    return Sys(linkat(origin.Get(), "", parent.Get(), name.c_str(), AT_EMPTY_PATH), "link", path);
  }

 private:
  Result<> Make(int parent, const std::string& name, const Message& item) {
    const int64_t type = item.Int(Detail::kMode);
    if (type == S_IFDIR) return Sys(mkdirat(parent, name.c_str(), 0700), "make", name);
    if (type == S_IFLNK) {
      return Sys(symlinkat(item.Text(Detail::kTarget).c_str(), parent, name.c_str()), "make", name);
    }
    if (type == S_IFCHR || type == S_IFIFO) {
      return Sys(mknodat(parent, name.c_str(), type, 0), "make", name);
    }
    if (type != S_IFREG) return Malformed();
    DSEC_LET(file_, OpenAt(parent, name, O_WRONLY | O_CREAT | O_EXCL, 0600));
    return Sys(ftruncate(file_.Get(), item.Int(Detail::kOffset)), "size", name);
  }

  // Whoever walks the copy then refuses this entry, and only if it is wanted.
  Result<> MakeStandIn(const std::string& directory, const std::string& name) const {
    if (!IsPlainPath(name) || name.find('/') != std::string::npos) return Malformed();
    DSEC_LET(const Fd parent, OpenBeneath(root_, directory, O_PATH | O_DIRECTORY));
    return Sys(mkdirat(parent.Get(), name.c_str(), 0700), "make", name);
  }

  Result<> Finish(const std::string& path, const Message& item) const {
    const std::vector<int64_t> owner = item.Ints(Detail::kOwner);
    const std::vector<int64_t> time = item.Ints(Detail::kTime);
    const auto names = item.All(Detail::kName);
    const auto values = item.All(Detail::kValue);
    if (owner.size() != 2 || time.size() != 2 || names.size() != values.size()) return Malformed();
    DSEC_LET(Fd file, OpenBeneath(root_, path, O_PATH));
    struct stat status{};
    DSEC_TRY(Sys(fstat(file.Get(), &status), "examine", path));
    if (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)) {
      DSEC_LET(file, OpenBeneath(root_, path, O_RDONLY));
    }
    status.st_mode = (status.st_mode & S_IFMT) | (item.Int(Detail::kMode) & ALLPERMS);
    status.st_uid = owner[0];
    status.st_gid = owner[1];
    status.st_atim = status.st_mtim = {time[0], time[1]};
    Xattrs xattrs;
    for (size_t i = 0; i < names.size(); ++i) {
      if (MayKeep(names[i], values[i])) xattrs.emplace(names[i], values[i]);
    }
    return SetAttributes(file.Get(), status, xattrs);
  }

  int root_;
  Fd file_;  // The last regular one that was made.
};

}  // namespace

Result<> WriteTree(int directory, int stream) { return TreeWriter(directory, stream).Run(); }

Result<> ReadTree(int stream, int directory) {
  TreeReader tree(directory);
  MessageReader reader(4 * kPieceSize);
  while (true) {
    DSEC_LET(const std::optional<Message> item, reader.Next());
    if (item && item->Is(Item::kEnd)) return {};
    if (item) {
      DSEC_TRY(tree.Apply(*item));
      continue;
    }
    DSEC_LET(const std::string bytes, ReadUpTo(stream, kPieceSize));
    if (bytes.empty()) return Malformed();
    reader.Feed(bytes);
  }
}

}  // namespace dsec::jail
