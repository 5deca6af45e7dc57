// Preloaded into QEMU, so that it can use files for which it has only a descriptor, and a snapshot
// of memory that it cannot write. Nothing rests on QEMU going through it: the descriptors are
// read-only.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdarg>
#include <cstdlib>
#include <cstring>

#include "machine/protocol.h"

namespace {

namespace place = dsec::machine::place;

int snapshot = -1;  // QEMU's descriptor for place::kRam, if that is read-only.

int Open(const char* path, int flags, mode_t mode) {
  constexpr std::string_view kPrefix = "/dev/fd/";
  int given = std::strcmp(path, "/dev/kvm") == 0 ? place::kKvm : -1;
  if (std::strncmp(path, kPrefix.data(), kPrefix.size()) == 0) {
    given = static_cast<int>(std::strtol(path + kPrefix.size(), nullptr, 10));
  }
  if (given < 0) return static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags, mode));
  const int copy = fcntl(given, F_DUPFD_CLOEXEC, 0);
  if (given == place::kRam && (fcntl(given, F_GETFL) & O_ACCMODE) == O_RDONLY) snapshot = copy;
  return copy;
}

char* Map(void* address, size_t size, int protection, int flags, int fd, off_t offset) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<char*>(syscall(SYS_mmap, address, size, protection, flags, fd, offset));
}

// Holes become anonymous memory. Mapped from the file, each would also take a page of the cache.
void* MapSnapshot(void* address, size_t size, int protection, int flags) {
  constexpr off_t kShortestHole = 256 << 10;
  char* const start = Map(address, size, protection, flags | MAP_ANONYMOUS, -1, 0);
  const auto whole = static_cast<off_t>(size);
  off_t data = lseek(snapshot, 0, SEEK_DATA);
  while (start != MAP_FAILED && data >= 0 && data < whole) {
    off_t end = 0;
    off_t next = data;
    while (end == 0 || (next >= 0 && next - end < kShortestHole)) {
      end = lseek(snapshot, next, SEEK_HOLE);
      next = lseek(snapshot, end, SEEK_DATA);
    }
    const off_t length = std::min(end, whole) - data;
    if (Map(start + data, length, protection, flags | MAP_FIXED, snapshot, data) == MAP_FAILED) {
      return MAP_FAILED;
    }
    data = next;
  }
  return start;
}

}  // namespace

// NOLINTBEGIN(readability-*,bugprone-reserved-identifier,cert-*): the names are the C library's.
extern "C" {

int open64(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = __OPEN_NEEDS_MODE(flags) ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return Open(path, flags, mode);
}

int __open64_2(const char* path, int flags) { return Open(path, flags, 0); }

void* mmap64(void* address, size_t size, int protection, int flags, int fd, off_t offset) noexcept {
  if (fd < 0 || fd != snapshot || offset != 0)
    return Map(address, size, protection, flags, fd, offset);
  return MapSnapshot(address, size, protection, flags);
}

// To free a page, QEMU first punches a hole in the file, and only then drops its private copy.
int fallocate64(int fd, int mode, off_t offset, off_t size) {
  return fd == snapshot ? 0 : static_cast<int>(syscall(SYS_fallocate, fd, mode, offset, size));
}
}
// NOLINTEND(readability-*,bugprone-reserved-identifier,cert-*)
