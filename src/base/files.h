#pragma once

#include <fcntl.h>
#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"

// Blocking file helpers. `dir` is a directory descriptor or AT_FDCWD. Descriptors close on exec.
namespace dsec {

Result<Fd> OpenAt(int dir, const std::string& path, int flags, mode_t mode = 0);
Result<Fd> OpenDir(int dir, const std::string& path);

// The one way to open a path that someone else chose: `root` acts as "/" for it and for every link
// on the way.
Result<Fd> OpenInRoot(int root, const std::string& path, int flags, mode_t mode = 0);
// Follows no link and enters no mount. An empty path is `root` itself.
Result<Fd> OpenBeneath(int root, const std::string& path, int flags);

// Succeeds if the directory is already there.
Result<> MakeDir(int dir, const std::string& path, mode_t mode);
Result<> MakeDirs(int dir, const std::string& path, mode_t mode);
Result<std::vector<std::string>> ListDir(int dir, const std::string& path);

// Follows no link, and succeeds if nothing is there.
Result<> RemoveTree(int dir, const std::string& path);

Result<> WriteAll(int fd, std::string_view bytes);
// Returns fewer than `size` bytes only at the end of the file.
Result<std::string> ReadUpTo(int fd, size_t size);
Result<std::string> ReadAt(int fd, off_t offset, size_t size);

// Fails on a file longer than `limit`.
Result<std::string> ReadFile(int dir, const std::string& path, size_t limit = 64 << 20);
Result<> WriteFile(int dir, const std::string& path, std::string_view bytes, mode_t mode = 0644);
// After a crash or a power cut the file is either the old one or the new one.
Result<> ReplaceFile(int dir, const std::string& path, std::string_view bytes, mode_t mode);

struct Pipe {
  Fd reader;
  Fd writer;
};
Result<Pipe> MakePipe();

// Makes `fds` descriptors 0, 1, 2 and so on, open across exec, and closes every other. A negative
// entry leaves a gap. For a child that is about to exec: it invalidates every Fd.
Result<> ArrangeDescriptors(std::vector<int> fds);

// A name for an open descriptor, for calls that take only paths.
std::string PathOf(int fd);

}  // namespace dsec
