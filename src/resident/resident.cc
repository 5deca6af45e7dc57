#include "resident/resident.h"

#include <fmt/core.h>
#include <malloc.h>
#include <poll.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <csignal>

#include "base/files.h"
#include "base/log.h"
#include "base/subprocess.h"
#include "jail/cgroup_paths.h"
#include "jail/mounts.h"
#include "jail/plan.h"
#include "resident/answer.h"
#include "resident/threads.h"

namespace dsec {
namespace {

// What the process is started with.
constexpr int kHostMountsFd = STDIN_FILENO;
constexpr int kReportFd = STDOUT_FILENO;

// Through the directory's descriptor, because a socket's path may have only 107 bytes.
Result<Fd> OpenSocket(const std::string& folder, int (*attach)(int, const sockaddr*, socklen_t)) {
  DSEC_LET(const Fd home, OpenDir(AT_FDCWD, folder));
  DSEC_LET(Fd stream, SysFd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "open a socket"));
  sockaddr_un address{.sun_family = AF_UNIX};
  (PathOf(home.Get()) + "/socket").copy(address.sun_path, sizeof address.sun_path - 1);
  DSEC_TRY(Sys(attach(stream.Get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
               "open the socket in", folder));
  return stream;
}

Result<> LeaveServer(const char* name) {
  prctl(PR_SET_NAME, name);
  std::signal(SIGHUP, SIG_IGN);
  std::signal(SIGPIPE, SIG_IGN);
  umask(077);
  mallopt(M_ARENA_MAX, 4);
  close_range(STDERR_FILENO + 1, ~0U, 0);
  // A restart of the server's unit kills all that is in its cgroup.
  DSEC_TRY(jail::ClaimCgroups(name, getpid()));
  DSEC_TRY(Sys(setns(kHostMountsFd, CLONE_NEWNS), "enter the host's mount namespace"));
  return jail::EnterPrivateMounts();
}

// Nobody could end a process whose data directory is gone.
void KeepHouse(int lock) {
  constexpr off_t kMaxLog = 16 << 20;
  struct stat status{};
  if (fstat(lock, &status) == 0 && status.st_nlink == 0) std::_Exit(0);
  if (fstat(STDERR_FILENO, &status) == 0 && status.st_size > kMaxLog) {
    log::IfFailed("empty the log", Sys(ftruncate(STDERR_FILENO, 0), "truncate"));
  }
}

void Converse(const Resident::Handler& handler, Fd socket) {
  ucred peer{.uid = 1};
  socklen_t size = sizeof peer;
  getsockopt(socket.Get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  if (peer.uid != 0) return;
  Result<jail::Parcel> request = jail::ReceiveParcel(socket.Get());
  if (!request) return;
  const Result<> handled = handler(request->message, std::move(request->fds), socket.Get());
  if (!handled) std::ignore = jail::SendParcel(socket.Get(), EncodeReply(handled), {});
}

// Returns only if the process cannot start.
Result<> Live(const std::string& home, const Resident::Service& service) {
  DSEC_LET(const Fd lock, OpenAt(AT_FDCWD, home + "/lock", O_RDWR | O_CREAT, 0600));
  flock whole{.l_type = F_WRLCK};
  DSEC_TRY(Sys(fcntl(lock.Get(), F_SETLK, &whole), "lock", home));
  const std::string mounts = home + "/mounts";
  DSEC_TRY(MakeDir(AT_FDCWD, mounts, 0700));
  DSEC_TRY(Sys(mount("tmpfs", mounts.c_str(), "tmpfs", MS_NOSUID | MS_NODEV, "mode=0700"),
               "mount a tmpfs at", mounts));
  // The service's threads may copy the descriptors, and must not keep these two open.
  DSEC_LET(Fd null, OpenAt(AT_FDCWD, "/dev/null", O_RDWR));
  DSEC_TRY(Sys(dup2(null.Get(), kHostMountsFd), "close the host's mount namespace"));
  DSEC_TRY(RemoveTree(AT_FDCWD, home + "/socket"));
  DSEC_LET(const Fd listener, OpenSocket(home, bind));
  DSEC_LET(const Resident::Handler handler, service(mounts));
  DSEC_TRY(Sys(listen(listener.Get(), SOMAXCONN), "listen"));
  std::ignore = jail::ReportDone(kReportFd);

  Threads threads(1024);
  while (true) {
    constexpr int kHousekeepingMs = 5000;
    pollfd waiting{.fd = listener.Get(), .events = POLLIN};
    const bool asked = poll(&waiting, 1, kHousekeepingMs) > 0;
    KeepHouse(lock.Get());
    if (!asked) continue;
    if (const int socket = accept4(listener.Get(), nullptr, nullptr, SOCK_CLOEXEC); socket >= 0) {
      threads.Post([&handler, socket] { Converse(handler, Fd(socket)); });
    } else {
      std::this_thread::sleep_for(Seconds(0.1));  // Out of descriptors; the request waits.
    }
  }
}

// 0 if nobody holds it.
Result<pid_t> HolderOf(int lock) {
  flock whole{.l_type = F_WRLCK};
  DSEC_TRY(Sys(fcntl(lock, F_GETLK, &whole), "examine a lock"));
  if (whole.l_type == F_UNLCK) return 0;
  if (whole.l_pid > 0) return whole.l_pid;
  return Fail(Code::kConflict, "a process of this data directory runs in another PID namespace");
}

}  // namespace

void Resident::Run(const std::string& data_dir, const Service& service) const {
  Result<> lived = LeaveServer(process_name);
  if (lived) lived = Live(data_dir + "/" + command, service);
  std::_Exit(WriteAll(kReportFd, lived.error().message) ? 1 : 2);
}

Result<> Resident::Start(const std::string& data_dir, int host_mounts) const {
  const std::string home = data_dir + "/" + command;
  // One that is dying, or that a killed server left half started.
  DSEC_TRY(Stop(data_dir));
  DSEC_TRY(MakeDir(AT_FDCWD, home, 0700));
  // Not the server's standard error, whose reader would wait for this process to end.
  DSEC_LET(const Fd log, OpenAt(AT_FDCWD, home + "/log", O_WRONLY | O_CREAT | O_APPEND, 0600));
  DSEC_LET(Pipe report, MakePipe());
  DSEC_LET(const pid_t pid, StartInSession("/proc/self/exe", {"dsec", command, data_dir}, environ,
                                           {host_mounts, report.writer.Get(), log.Get()}));
  report.writer.Reset();
  std::thread([pid] { TEMP_FAILURE_RETRY(waitpid(pid, nullptr, 0)); }).detach();
  DSEC_LET(const std::string first, ReadUpTo(report.reader.Get(), 1));
  if (first == std::string(1, '\0')) return {};
  const std::string reason = first + ReadUpTo(report.reader.Get(), 4096).value_or("");
  return Fail(Code::kHostUnsupported, fmt::format("{} did not start: {}", title,
                                                  reason.empty() ? "it was killed" : reason));
}

Result<std::optional<Fd>> Resident::Connect(const std::string& data_dir, double patience) const {
  Result<Fd> stream = OpenSocket(data_dir + "/" + command, connect);
  if (!stream) {
    const int cause = stream.error().system_error;
    if (cause == ENOENT || cause == ECONNREFUSED) return std::optional<Fd>();
    return Fail(stream.error());
  }
  const timeval limit{.tv_sec = static_cast<time_t>(patience) + 1};
  DSEC_TRY(Sys(setsockopt(stream->Get(), SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit),
               "set a socket's timeout"));
  return std::optional(std::move(*stream));
}

Result<> Resident::Stop(const std::string& data_dir) const {
  constexpr int kPatienceMs = 120'000;
  const Result<Fd> lock = OpenAt(AT_FDCWD, data_dir + "/" + command + "/lock", O_RDWR);
  if (!lock) return lock.error().system_error == ENOENT ? Ok() : Fail(lock.error());
  DSEC_LET(const pid_t pid, HolderOf(lock->Get()));
  if (pid == 0) return {};
  const Result<Fd> process = SysFd(syscall(SYS_pidfd_open, pid, 0), "find", title);
  // If it still holds the lock, the id has not gone to another process.
  DSEC_LET(const pid_t holder, HolderOf(lock->Get()));
  if (holder != pid) return {};
  if (!process) return Fail(process.error());
  syscall(SYS_pidfd_send_signal, process->Get(), SIGKILL, nullptr, 0);
  pollfd ended{.fd = process->Get(), .events = POLLIN};
  if (TEMP_FAILURE_RETRY(poll(&ended, 1, kPatienceMs)) == 1) return {};
  return Fail(Code::kInternal, fmt::format("{}, {}, does not end", title, pid));
}

}  // namespace dsec
