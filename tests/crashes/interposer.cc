// Preloaded into a test's server. Before each call that changes something or reads a disk, it asks
// injector.py what is to happen. It leaves the environment at once, so no child has it.

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>

namespace {

enum class Action : uint8_t { kProceed, kFail, kCrash, kPretend };

struct Order {
  Action action = Action::kProceed;
  uint8_t error = 0;
  bool tear = false;  // Half of a write is made first.
};

int injector = -1;
pid_t server = 0;
std::mutex asking;

[[gnu::constructor]] void ConnectToInjector() {
  const char* const path = std::getenv("DSEC_TEST_INJECTOR");
  if (path == nullptr) std::abort();
  sockaddr_un address{.sun_family = AF_UNIX};
  std::strncpy(address.sun_path, path, sizeof address.sun_path - 1);
  injector = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  if (connect(injector, reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) std::abort();
  server = getpid();
  unsetenv("DSEC_TEST_INJECTOR");
  unsetenv("LD_PRELOAD");
}

// What a call acts on: a descriptor, or a path from one.
struct Target {
  int fd = AT_FDCWD;
  const char* path = "";
};

Order Ask(const char* call, Target target) {
  Order order;
  if (getpid() != server) return order;
  const int error = errno;
  std::array<char, 1024> text{};
  std::snprintf(text.data(), text.size(), "%s %d %s", call, target.fd, target.path);
  const std::scoped_lock lock(asking);
  const size_t size = std::strlen(text.data());
  if (TEMP_FAILURE_RETRY(sendto(injector, text.data(), size, MSG_NOSIGNAL, nullptr, 0)) > 0) {
    TEMP_FAILURE_RETRY(recv(injector, &order, sizeof order, 0));
  }
  errno = error;
  return order;
}

long Obey(Order order, long success) {
  if (order.action == Action::kPretend) return success;
  if (order.action == Action::kCrash) kill(server, SIGKILL);
  errno = order.error;
  return -1;
}

template <typename... Arguments>
long Step(const char* call, Target target, long number, Arguments... arguments) {
  const Order order = Ask(call, target);
  return order.action == Action::kProceed ? syscall(number, arguments...) : Obey(order, 0);
}

ssize_t Write(long number, int fd, const void* bytes, size_t size, off_t offset) {
  struct stat status{};
  const bool is_file = fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
  const Order order = is_file ? Ask("write", {fd}) : Order();
  if (order.action == Action::kProceed) return syscall(number, fd, bytes, size, offset);
  if (order.tear) syscall(number, fd, bytes, size / 2, offset);
  return Obey(order, static_cast<long>(size));
}

ssize_t Read(long number, int fd, void* bytes, size_t size, off_t offset) {
  struct stat status{};
  // The kernel's own files have no blocks.
  if (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode) || status.st_blocks == 0) {
    return syscall(number, fd, bytes, size, offset);
  }
  return Step("read", {fd}, number, fd, bytes, size, offset);
}

template <typename... Arguments>
ssize_t Send(long number, int fd, Arguments... arguments) {
  sockaddr_un peer{};
  socklen_t size = sizeof peer - 1;
  getpeername(fd, reinterpret_cast<sockaddr*>(&peer), &size);
  const Target target{fd, peer.sun_family == AF_UNIX ? peer.sun_path : "tcp"};
  return Step("send", target, number, fd, arguments...);
}

}  // namespace

// NOLINTBEGIN(readability-*,cert-*): the names are the C library's.
extern "C" {

ssize_t write(int fd, const void* bytes, size_t size) {
  return Write(SYS_write, fd, bytes, size, 0);
}
ssize_t pwrite(int fd, const void* bytes, size_t size, off_t offset) {
  return Write(SYS_pwrite64, fd, bytes, size, offset);
}
ssize_t pwrite64(int fd, const void* bytes, size_t size, off_t offset) {
  return Write(SYS_pwrite64, fd, bytes, size, offset);
}
ssize_t read(int fd, void* bytes, size_t size) { return Read(SYS_read, fd, bytes, size, 0); }
ssize_t pread(int fd, void* bytes, size_t size, off_t offset) {
  return Read(SYS_pread64, fd, bytes, size, offset);
}
ssize_t pread64(int fd, void* bytes, size_t size, off_t offset) {
  return Read(SYS_pread64, fd, bytes, size, offset);
}
ssize_t sendfile(int to, int from, off_t* offset, size_t size) noexcept {
  return Step("copy", {to}, SYS_sendfile, to, from, offset, size);
}
int fsync(int fd) { return Step("sync", {fd}, SYS_fsync, fd); }
int fdatasync(int fd) { return Step("sync", {fd}, SYS_fdatasync, fd); }
int ftruncate(int fd, off_t size) noexcept {
  return Step("truncate", {fd}, SYS_ftruncate, fd, size);
}

int openat(int dir, const char* path, int flags, ...) {
  if (!__OPEN_NEEDS_MODE(flags)) return syscall(SYS_openat, dir, path, flags);
  va_list rest;
  va_start(rest, flags);
  const mode_t mode = va_arg(rest, mode_t);
  va_end(rest);
  return Step("create", {dir, path}, SYS_openat, dir, path, flags, mode);
}
int mkdirat(int dir, const char* path, mode_t mode) noexcept {
  return Step("mkdir", {dir, path}, SYS_mkdirat, dir, path, mode);
}
int mknodat(int dir, const char* path, mode_t mode, dev_t device) noexcept {
  return Step("mknod", {dir, path}, SYS_mknodat, dir, path, mode, device);
}
int renameat(int from_dir, const char* from, int dir, const char* path) noexcept {
  return Step("rename", {dir, path}, SYS_renameat2, from_dir, from, dir, path, 0);
}
int rename(const char* from, const char* path) noexcept {
  return renameat(AT_FDCWD, from, AT_FDCWD, path);
}
int unlinkat(int dir, const char* path, int flags) noexcept {
  return Step(flags == 0 ? "unlink" : "rmdir", {dir, path}, SYS_unlinkat, dir, path, flags);
}
int unlink(const char* path) noexcept { return unlinkat(AT_FDCWD, path, 0); }
int rmdir(const char* path) noexcept { return unlinkat(AT_FDCWD, path, AT_REMOVEDIR); }
int fchownat(int dir, const char* path, uid_t user, gid_t group, int flags) noexcept {
  return Step("chown", {dir, path}, SYS_fchownat, dir, path, user, group, flags);
}
int utimensat(int dir, const char* path, const timespec times[2], int flags) noexcept {
  return Step("touch", {dir, path}, SYS_utimensat, dir, path, times, flags);
}

int ioctl(int fd, unsigned long request, ...) noexcept {
  va_list rest;
  va_start(rest, request);
  void* const argument = va_arg(rest, void*);
  va_end(rest);
  std::array<char, 16> call{};
  std::snprintf(call.data(), call.size(), "ioctl-%04lx", request & 0xffff);
  return Step(call.data(), {fd}, SYS_ioctl, fd, request, argument);
}

int open_tree(int dir, const char* path, unsigned flags) noexcept {
  return Step("clone-mount", {dir, path}, SYS_open_tree, dir, path, flags);
}
int move_mount(int from_dir, const char* from, int dir, const char* path, unsigned flags) noexcept {
  return Step("mount", {dir, path}, SYS_move_mount, from_dir, from, dir, path, flags);
}
int umount2(const char* path, int flags) noexcept {
  return Step("unmount", {AT_FDCWD, path}, SYS_umount2, path, flags);
}

int bind(int fd, const sockaddr* address, socklen_t size) noexcept {
  if (address->sa_family != AF_UNIX) return syscall(SYS_bind, fd, address, size);
  const Target target{AT_FDCWD, reinterpret_cast<const sockaddr_un*>(address)->sun_path};
  return Step("bind", target, SYS_bind, fd, address, size);
}
ssize_t send(int fd, const void* bytes, size_t size, int flags) {
  return Send(SYS_sendto, fd, bytes, size, flags, nullptr, 0);
}
ssize_t sendmsg(int fd, const msghdr* message, int flags) {
  return Send(SYS_sendmsg, fd, message, flags);
}
}
// NOLINTEND(readability-*,cert-*)
