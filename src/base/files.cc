#include "base/files.h"

#include <dirent.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/text.h"

namespace dsec {
namespace {

// Unlinks all but the directories that are not empty, and returns those.
Result<std::vector<std::string>> RemoveLeaves(int dir) {
  DSEC_LET(auto names, ListDir(dir, "."));
  std::vector<std::string> left;
  for (auto& name : names) {
    if (unlinkat(dir, name.c_str(), 0) == 0 || errno == ENOENT) continue;
    if (errno == EISDIR && unlinkat(dir, name.c_str(), AT_REMOVEDIR) == 0) continue;
    if (errno != ENOTEMPTY && errno != EEXIST) return SystemFailure("remove", name);
    left.push_back(std::move(name));
  }
  return left;
}

}  // namespace

Result<Fd> OpenAt(int dir, const std::string& path, int flags, mode_t mode) {
  return SysFd(openat(dir, path.c_str(), flags | O_CLOEXEC, mode), "open", path);
}

Result<Fd> OpenDir(int dir, const std::string& path) {
  return OpenAt(dir, path, O_RDONLY | O_DIRECTORY);
}

Result<Fd> OpenInRoot(int root, const std::string& path, int flags, mode_t mode) {
  open_how how{.flags = static_cast<uint64_t>(flags | O_CLOEXEC),
               .mode = mode,
               .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
  long fd = -1;
  // A rename or mount anywhere on the host during the walk makes the kernel ask for another try.
  for (int attempt = 0; attempt < 1000; ++attempt) {
    fd = syscall(SYS_openat2, root, path.c_str(), &how, sizeof how);
    if (fd >= 0 || errno != EAGAIN) break;
  }
  return SysFd(fd, "open", path);
}

Result<Fd> OpenBeneath(int root, const std::string& path, int flags) {
  const open_how how{.flags = static_cast<uint64_t>(flags | O_NOFOLLOW | O_CLOEXEC),
                     .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV};
  const std::string name = path.empty() ? "." : path.substr(0, path.size() - path.ends_with('/'));
  return SysFd(syscall(SYS_openat2, root, name.c_str(), &how, sizeof how), "open");
}

Result<> MakeDir(int dir, const std::string& path, mode_t mode) {
  if (mkdirat(dir, path.c_str(), mode) == 0) return {};
  auto failure = SystemFailure("make the directory", path);
  struct stat status{};
  if (fstatat(dir, path.c_str(), &status, 0) == 0 && S_ISDIR(status.st_mode)) return {};
  return failure;
}

Result<> MakeDirs(int dir, const std::string& path, mode_t mode) {
  for (size_t end = path.find('/', 1); end != std::string::npos; end = path.find('/', end + 1)) {
    DSEC_TRY(MakeDir(dir, path.substr(0, end), mode));
  }
  return MakeDir(dir, path, mode);
}

Result<std::vector<std::string>> ListDir(int dir, const std::string& path) {
  DSEC_LET(Fd fd, OpenDir(dir, path));
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(fdopendir(fd.Get()), closedir);
  if (!stream) return SystemFailure("list", path);
  fd.Release();
  std::vector<std::string> names;
  for (errno = 0; const dirent* entry = readdir(stream.get()); errno = 0) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  if (errno != 0) return SystemFailure("list", path);
  std::ranges::sort(names);
  return names;
}

// Holds one descriptor and does not recurse, since the tree may be arbitrarily deep.
Result<> RemoveTree(int dir, const std::string& path) {
  if (unlinkat(dir, path.c_str(), 0) == 0 || errno == ENOENT) return {};
  if (errno != EISDIR) return SystemFailure("remove", path);
  constexpr int kFlags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW;
  DSEC_LET(Fd current, OpenAt(dir, path, kFlags));
  std::vector<std::vector<std::string>> pending(1);
  DSEC_LET(pending.back(), RemoveLeaves(current.Get()));
  while (pending.size() > 1 || !pending.back().empty()) {
    if (pending.back().empty()) {
      pending.pop_back();
      DSEC_LET(current, OpenAt(current.Get(), "..", kFlags));
      const std::string& name = pending.back().back();
      DSEC_TRY(Sys(unlinkat(current.Get(), name.c_str(), AT_REMOVEDIR), "remove", name));
      pending.back().pop_back();
    } else {
      DSEC_LET(current, OpenAt(current.Get(), pending.back().back(), kFlags));
      DSEC_LET(pending.emplace_back(), RemoveLeaves(current.Get()));
    }
  }
  return Sys(unlinkat(dir, path.c_str(), AT_REMOVEDIR), "remove", path);
}

Result<> WriteAll(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(fd, bytes.data(), bytes.size()));
    if (count < 0) return SystemFailure("write");
    bytes.remove_prefix(count);
  }
  return {};
}

Result<std::string> ReadUpTo(int fd, size_t size) {
  std::string bytes;
  size_t used = 0;
  while (used < size) {
    if (used == bytes.size()) bytes.resize(std::min(size, std::max<size_t>(4096, used * 8)));
    const ssize_t count = TEMP_FAILURE_RETRY(read(fd, bytes.data() + used, bytes.size() - used));
    if (count < 0) return SystemFailure("read");
    if (count == 0) break;
    used += count;
  }
  bytes.resize(used);
  return bytes;
}

Result<std::string> ReadAt(int fd, off_t offset, size_t size) {
  std::string bytes(size, '\0');
  size_t used = 0;
  while (used < size) {
    const ssize_t count = TEMP_FAILURE_RETRY(
        pread(fd, bytes.data() + used, size - used, offset + static_cast<off_t>(used)));
    if (count < 0) return SystemFailure("read");
    if (count == 0) break;
    used += count;
  }
  bytes.resize(used);
  return bytes;
}

Result<std::string> ReadFile(int dir, const std::string& path, size_t limit) {
  DSEC_LET(const Fd fd, OpenAt(dir, path, O_RDONLY));
  auto bytes = ReadUpTo(fd.Get(), limit + 1);
  if (!bytes) return Fail(path, bytes.error());
  if (bytes->size() > limit) {
    return Fail(Code::kLimitExceeded, path + " is longer than " + std::to_string(limit) + " bytes");
  }
  return bytes;
}

Result<> WriteFile(int dir, const std::string& path, std::string_view bytes, mode_t mode) {
  DSEC_LET(const Fd fd, OpenAt(dir, path, O_WRONLY | O_CREAT | O_TRUNC, mode));
  auto written = WriteAll(fd.Get(), bytes);
  if (!written) return Fail(path, written.error());
  return {};
}

Result<> ReplaceFile(int dir, const std::string& path, std::string_view bytes, mode_t mode) {
  const std::string draft = path + ".tmp-" + RandomHex(8);
  const auto publish = [&]() -> Result<> {
    DSEC_LET(const Fd fd, OpenAt(dir, draft, O_WRONLY | O_CREAT | O_EXCL, mode));
    DSEC_TRY(WriteAll(fd.Get(), bytes));
    DSEC_TRY(Sys(fsync(fd.Get()), "sync"));
    return Sys(renameat(dir, draft.c_str(), dir, path.c_str()), "rename");
  };
  if (auto published = publish(); !published) {
    unlinkat(dir, draft.c_str(), 0);
    return Fail(path, published.error());
  }
  DSEC_LET(const Fd parent, OpenDir(dir, ParentOf(path)));
  return Sys(fsync(parent.Get()), "sync the directory of", path);
}

Result<Pipe> MakePipe() {
  std::array<int, 2> ends{};
  DSEC_TRY(Sys(pipe2(ends.data(), O_CLOEXEC), "make a pipe"));
  return Pipe{Fd(ends[0]), Fd(ends[1])};
}

Result<> ArrangeDescriptors(std::vector<int> fds) {
  const int count = static_cast<int>(fds.size());
  for (int& fd : fds) {
    if (fd < 0 || fd >= count) continue;
    fd = fcntl(fd, F_DUPFD_CLOEXEC, count);
    DSEC_TRY(Sys(fd, "move a descriptor"));
  }
  for (int place = 0; place < count; ++place) {
    if (fds[place] < 0) {
      close(place);
    } else {
      DSEC_TRY(Sys(dup2(fds[place], place), "place a descriptor"));
    }
  }
  return Sys(close_range(count, ~0U, 0), "close descriptors");
}

std::string PathOf(int fd) { return "/proc/self/fd/" + std::to_string(fd); }

}  // namespace dsec
