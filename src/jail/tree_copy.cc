#include "jail/tree_copy.h"

#include <linux/limits.h>
#include <sys/stat.h>

#include <array>

#include "base/draft.h"
#include "base/files.h"
#include "jail/content_copy.h"
#include "jail/xattrs.h"

namespace dsec::jail {
namespace {

constexpr const char* kUpper = "upper";
constexpr const char* kStash = "stash";
constexpr int kDirectory = O_RDONLY | O_DIRECTORY | O_NOFOLLOW;

Result<> CopyAttributes(int from, int to, const struct stat& status) {
  DSEC_LET(const Xattrs xattrs, ReadXattrs(from));
  return SetAttributes(to, status, xattrs);
}

// Errors name no file, since a name may hold a secret.
Result<Fd> OpenEntry(int directory, const std::string& name, int flags) {
  return SysFd(openat(directory, name.c_str(), flags | O_NOFOLLOW | O_CLOEXEC, 0600),
               "open a file");
}

class TreeCopier {
 public:
  TreeCopier(Fd stash, Fd scratch, const std::function<Result<>()>& check_room)
      : stash_(std::move(stash)),
        check_room_(check_room),
        contents_(std::move(scratch), [this](int64_t bytes) { return Proceed(bytes); }) {}

  Result<> Run(int from_disk, int to_disk) {
    DSEC_TRY(Enter(from_disk, to_disk, kUpper));
    while (!trail_.empty()) {
      std::vector<std::string>& names = trail_.back().names;
      if (names.empty()) {
        DSEC_TRY(Leave());
        continue;
      }
      const std::string name = std::move(names.back());
      names.pop_back();
      DSEC_TRY(Visit(name));
    }
    return {};
  }

 private:
  struct Level {
    struct stat status{};
    std::vector<std::string> names;  // Still to come.
  };

  Result<> Proceed(int64_t bytes) {
    constexpr int64_t kInterval = 4 << 20;
    unchecked_ += bytes;
    if (unchecked_ < kInterval) return {};
    unchecked_ = 0;
    return check_room_();
  }

  Result<> Enter(int from, int to, const std::string& name) {
    DSEC_TRY(Sys(mkdirat(to, name.c_str(), 0700), "make a directory"));
    DSEC_LET(from_, OpenEntry(from, name, kDirectory));
    DSEC_LET(to_, OpenEntry(to, name, kDirectory));
    Level& level = trail_.emplace_back();
    DSEC_TRY(Sys(fstat(from_.Get(), &level.status), "examine a directory"));
    DSEC_LET(level.names, ListDir(from_.Get(), "."));
    return {};
  }

  // A directory's attributes come last, or its children would inherit them and change its time.
  Result<> Leave() {
    DSEC_TRY(CopyAttributes(from_.Get(), to_.Get(), trail_.back().status));
    trail_.pop_back();
    if (trail_.empty()) return {};
    DSEC_LET(from_, OpenEntry(from_.Get(), "..", kDirectory));
    DSEC_LET(to_, OpenEntry(to_.Get(), "..", kDirectory));
    struct stat status{};
    DSEC_TRY(Sys(fstat(from_.Get(), &status), "examine a directory"));
    const struct stat& expected = trail_.back().status;
    if (status.st_dev == expected.st_dev && status.st_ino == expected.st_ino) return {};
    return Fail(Code::kInternal, "a directory moved while it was copied");
  }

  Result<> Visit(const std::string& name) {
    constexpr int64_t kEntrySize = 4096;
    DSEC_TRY(Proceed(kEntrySize));
    struct stat status{};
    DSEC_TRY(
        Sys(fstatat(from_.Get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW), "examine a file"));
    if (S_ISDIR(status.st_mode)) return Enter(from_.Get(), to_.Get(), name);
    if (S_ISREG(status.st_mode) && DraftNamed(name)) return {};
    if (status.st_nlink == 1) return Make(name, to_.Get(), name, status);

    // A file with several names waits in the stash, which its last name takes it out of.
    const std::string key = std::to_string(status.st_ino);
    struct stat stashed{};
    if (fstatat(stash_.Get(), key.c_str(), &stashed, AT_SYMLINK_NOFOLLOW) != 0) {
      DSEC_TRY(Make(name, stash_.Get(), key, status));
    }
    return Sys(stashed.st_nlink == status.st_nlink
                   ? renameat(stash_.Get(), key.c_str(), to_.Get(), name.c_str())
                   : linkat(stash_.Get(), key.c_str(), to_.Get(), name.c_str(), 0),
               "link a file");
  }

  Result<> Make(const std::string& name, int directory, const std::string& copy,
                const struct stat& status) {
    if (S_ISREG(status.st_mode)) {
      DSEC_LET(const Fd from, OpenEntry(from_.Get(), name, O_RDONLY | O_NONBLOCK));
      DSEC_LET(const Fd to, OpenEntry(directory, copy, O_WRONLY | O_CREAT | O_EXCL));
      DSEC_TRY(contents_.Copy(from.Get(), to.Get(), status.st_size));
      return CopyAttributes(from.Get(), to.Get(), status);
    }
    DSEC_LET(const Fd from, OpenEntry(from_.Get(), name, O_PATH));
    if (S_ISLNK(status.st_mode)) {
      std::array<char, PATH_MAX + 1> target{};
      DSEC_TRY(Sys(readlinkat(from.Get(), "", target.data(), PATH_MAX), "read a link"));
      DSEC_TRY(Sys(symlinkat(target.data(), directory, copy.c_str()), "make a link"));
    } else {
      DSEC_TRY(Sys(mknodat(directory, copy.c_str(), status.st_mode & S_IFMT, status.st_rdev),
                   "make a special file"));
    }
    DSEC_LET(const Fd to, OpenEntry(directory, copy, O_PATH));
    return CopyAttributes(from.Get(), to.Get(), status);
  }

  Fd stash_;
  const std::function<Result<>()>& check_room_;
  int64_t unchecked_ = 0;
  ContentCopier contents_;
  Fd from_;
  Fd to_;
  std::vector<Level> trail_;
};

}  // namespace

Result<> CopyWritableLayer(int from_disk, int to_disk,
                           const std::function<Result<>()>& check_room) {
  DSEC_TRY(MakeDir(to_disk, kStash, 0700));
  DSEC_LET(Fd stash, OpenDir(to_disk, kStash));
  DSEC_LET(Fd scratch, OpenAt(stash.Get(), "blocks", O_RDWR | O_CREAT, 0600));
  DSEC_TRY(TreeCopier(std::move(stash), std::move(scratch), check_room).Run(from_disk, to_disk));
  return RemoveTree(to_disk, kStash);
}

}  // namespace dsec::jail
