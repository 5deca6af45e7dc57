#include "backend/vm/cache.h"

#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "base/files.h"
#include "base/text.h"

namespace dsec::vm {
namespace {

namespace fs = std::filesystem;

constexpr const char* kUnfinished = ".new";

// Calls `visit` with each path beneath `folder`, and its status.
Result<> ForEachFile(const std::string& folder,
                     const std::function<Result<>(const std::string&, const struct stat&)>& visit) {
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    struct stat status{};
    if (lstat(entry->path().c_str(), &status) == 0) DSEC_TRY(visit(entry->path(), status));
  }
  return {};
}

Result<> Persist(const std::string& path, const struct stat& status) {
  if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) return {};
  DSEC_LET(const Fd file, OpenAt(AT_FDCWD, path, O_RDONLY));
  return Sys(fsync(file.Get()), "write", path);
}

// Its maker holds the lock, unless it has crashed.
Result<> RemoveIfAbandoned(const std::string& draft) {
  const Result<Fd> lock = OpenAt(AT_FDCWD, fs::path(draft).replace_extension(".lock"), O_RDWR);
  if (!lock || flock(lock->Get(), LOCK_EX | LOCK_NB) != 0) return {};
  return RemoveTree(AT_FDCWD, draft);
}

}  // namespace

bool TouchEntry(const std::string& path) {
  return utimensat(AT_FDCWD, path.c_str(), nullptr, 0) == 0;
}

Result<> EnsureEntry(const std::string& path, const Maker& make) {
  if (TouchEntry(path)) return {};
  DSEC_TRY(MakeDirs(AT_FDCWD, ParentOf(path), 0700));
  const std::string lock_path = path + ".lock";
  DSEC_LET(const Fd lock, OpenAt(AT_FDCWD, lock_path, O_RDWR | O_CREAT, 0600));
  DSEC_TRY(Sys(TEMP_FAILURE_RETRY(flock(lock.Get(), LOCK_EX)), "lock", lock_path));
  if (TouchEntry(path)) return {};
  const std::string draft = path + kUnfinished;
  DSEC_TRY(RemoveTree(AT_FDCWD, draft));
  DSEC_TRY(MakeDir(AT_FDCWD, draft, 0755));
  Result<> made = make(draft);
  if (made) made = ForEachFile(draft, Persist);
  if (made) made = Sys(rename(draft.c_str(), path.c_str()), "rename", draft);
  // Whoever still waits for the lock, or takes a new one, finds the entry.
  if (made) return RemoveTree(AT_FDCWD, lock_path);
  DSEC_TRY(RemoveTree(AT_FDCWD, draft));
  return made;
}

Result<Fd> HoldEntry(const std::string& path) {
  DSEC_LET(Fd held, OpenAt(AT_FDCWD, path + "/held", O_RDONLY | O_CREAT, 0600));
  DSEC_TRY(Sys(TEMP_FAILURE_RETRY(flock(held.Get(), LOCK_SH)), "hold", path));
  return held;
}

Result<> RemoveEntry(const std::string& path) {
  const Result<Fd> held = OpenAt(AT_FDCWD, path + "/held", O_RDONLY);
  if (held && flock(held->Get(), LOCK_EX | LOCK_NB) != 0) return {};
  // So that no part of it is ever taken for the whole.
  const std::string doomed = path + "-" + RandomHex(4) + ".old";
  if (rename(path.c_str(), doomed.c_str()) != 0)
    return errno == ENOENT ? Ok() : SystemFailure("remove", path);
  return RemoveTree(AT_FDCWD, doomed);
}

Result<> TrimEntries(const std::string& parent, int64_t bytes) {
  DSEC_LET(const std::vector<std::string> names, ListDir(AT_FDCWD, parent));
  std::vector<std::pair<fs::file_time_type, std::string>> entries;
  for (const std::string& name : names) {
    std::error_code gone;
    const std::string path = fs::path(parent) / name;
    if (name.ends_with(kUnfinished)) {
      DSEC_TRY(RemoveIfAbandoned(path));
    } else if (fs::is_directory(path, gone)) {
      entries.emplace_back(fs::last_write_time(path, gone), path);
    }
  }
  std::ranges::sort(entries, std::greater());
  for (const auto& [time, path] : entries) {
    DSEC_TRY(ForEachFile(path, [&](const std::string& /*file*/, const struct stat& status) {
      bytes -= status.st_blocks * S_BLKSIZE;
      return Ok();
    }));
    if (bytes < 0 && path != entries.front().second) DSEC_TRY(RemoveEntry(path));
  }
  return {};
}

Result<> CopySparsely(int from, int to) {
  constexpr size_t kPiece = 1 << 20;
  constexpr size_t kBlock = 4096;
  struct stat status{};
  DSEC_TRY(Sys(fstat(from, &status), "examine a file"));
  DSEC_TRY(Sys(ftruncate(to, status.st_size), "size a copy"));
  for (off_t at = 0; (at = lseek(from, at, SEEK_DATA)) >= 0;) {
    const size_t size = std::min<size_t>(lseek(from, at, SEEK_HOLE) - at, kPiece);
    DSEC_LET(const std::string piece, ReadAt(from, at, size));
    const auto blank = [&](size_t start) {
      return std::string_view(piece).substr(start, kBlock).find_first_not_of('\0') ==
             std::string_view::npos;
    };
    for (size_t start = 0, end = 0; start < piece.size(); start = end + kBlock) {
      for (end = start; end < piece.size() && !blank(end);) end += kBlock;
      if (end == start) continue;
      DSEC_TRY(Sys(lseek(to, at + static_cast<off_t>(start), SEEK_SET), "seek in a copy"));
      DSEC_TRY(WriteAll(to, std::string_view(piece).substr(start, end - start)));
    }
    if (piece.empty()) return {};
    at += std::ssize(piece);
  }
  return errno == ENXIO ? Ok() : SystemFailure("look for data");
}

}  // namespace dsec::vm
