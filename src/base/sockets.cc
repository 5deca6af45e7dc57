#include "base/sockets.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sched.h>

#include <cstdlib>

#include "base/files.h"

namespace dsec {
namespace {

constexpr size_t kRelayPiece = 256 << 10;
// A socket that is always ready never suspends its Task, so it gives way after this many pieces.
constexpr int kPiecesInATurn = 16;
// A peer that has gone for good looks the same as one that has only stopped sending or reading.
constexpr double kHalfClosedPatience = 30;
constexpr double kUnreadPatience = 600;

// What one call took from a socket. `count` is negative, with errno, if that failed.
struct Moved {
  ssize_t count = 0;
  std::string unsent;
  Result<> allowed;
};

Moved CopyPiece(int from, int to, const Inspection& inspect) {
  static thread_local std::string shared(kRelayPiece, '\0');
  const ssize_t count = recv(from, shared.data(), shared.size(), MSG_DONTWAIT);
  if (count < 0) return {count};
  const std::string_view piece(shared.data(), count);
  Result<> allowed = inspect ? inspect(piece) : Ok();
  if (!allowed || count == 0) return {count, "", std::move(allowed)};
  const ssize_t sent = send(to, piece.data(), count, MSG_DONTWAIT | MSG_NOSIGNAL);
  return {count, std::string(piece.substr(std::max<ssize_t>(sent, 0)))};
}

// Without copying, through a pipe that all couplings share and that is empty between calls.
Moved SplicePiece(int from, int to) {
  static thread_local Pipe shared;
  if (!shared.reader) {
    Result<Pipe> made = MakePipe();
    if (!made) return CopyPiece(from, to, {});
    shared = std::move(*made);
    fcntl(shared.writer.Get(), F_SETPIPE_SZ, kRelayPiece);
  }
  const ssize_t count =
      splice(from, nullptr, shared.writer.Get(), nullptr, kRelayPiece, SPLICE_F_NONBLOCK);
  // splice stops for good at a byte of urgent data, which recv steps over.
  if (count == 0 || (count < 0 && errno == EAGAIN)) return CopyPiece(from, to, {});
  if (count < 0) return {count};
  const ssize_t sent = splice(shared.reader.Get(), nullptr, to, nullptr, count, SPLICE_F_NONBLOCK);
  Result<std::string> unsent = ReadUpTo(shared.reader.Get(), count - std::max<ssize_t>(sent, 0));
  if (unsent) return {count, std::move(*unsent)};
  shared = {};  // What is left in it must never reach another connection.
  return {count, "", Fail(unsent.error())};
}

struct Coupling {
  int open_directions = 2;
  Condition changed;
};

// One direction of a coupling. It has a buffer of its own only while `to` is slow.
Task<> Pour(Socket& from, Socket& to, const Inspection& inspect, const Coupling& coupling) {
  Result<> allowed;
  for (int pieces = 1;; ++pieces) {
    if (pieces % kPiecesInATurn == 0) co_await Sleep(0);
    const Moved moved = inspect ? CopyPiece(from.Descriptor(), to.Descriptor(), inspect)
                                : SplicePiece(from.Descriptor(), to.Descriptor());
    if (moved.count < 0 && (errno == EAGAIN || errno == EINTR)) {
      const double patience = coupling.open_directions == 2 ? kForever : kHalfClosedPatience;
      const Result<> ready = co_await from.Wait(false, patience);
      if (!ready) break;
      pieces = 0;
      continue;
    }
    allowed = moved.allowed;
    if (moved.count < 0 || !allowed) break;
    if (moved.count == 0) {
      shutdown(to.Descriptor(), SHUT_WR);
      co_return Ok();
    }
    const Result<> written = co_await to.Write(moved.unsent, kUnreadPatience);
    if (written) continue;
    if (written.error().system_error == ETIMEDOUT) break;
    co_return Ok();  // The other direction still delivers what `to` had sent, and then ends.
  }
  Reset(from);
  Reset(to);
  co_return allowed;
}

Task<> PourAndTell(Socket& from, Socket& to, const Inspection& inspect, Coupling& coupling) {
  const Result<> poured = co_await Pour(from, to, inspect, coupling);
  --coupling.open_directions;
  to.Wake();
  coupling.changed.NotifyAll();
  co_return poured;
}

}  // namespace

Result<Fd> SocketIn(int network_namespace, int family, int type, int protocol) {
  const auto open = [&] {
    return SysFd(socket(family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, protocol), "open a socket");
  };
  if (network_namespace < 0) return open();
  DSEC_LET(const Fd home, OpenAt(AT_FDCWD, "/proc/thread-self/ns/net", O_RDONLY));
  DSEC_TRY(Sys(setns(network_namespace, CLONE_NEWNET), "enter a network namespace"));
  Result<Fd> opened = open();
  // A thread that stayed there would hand the sandbox whatever it opens next.
  if (setns(home.Get(), CLONE_NEWNET) != 0) std::abort();
  return opened;
}

Task<Fd> Accept(Socket& listener, const bool& open) {
  constexpr double kPause = 0.05;
  while (open) {
    Fd fd(accept4(listener.Descriptor(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (fd) co_return fd;
    if (errno == EAGAIN) {
      DSEC_CO_TRY(co_await listener.Wait(false));
    } else if (errno != ECONNABORTED) {
      co_await Sleep(kPause);
    }
  }
  co_return Fd();
}

Task<> Connect(Socket& socket, const sockaddr* address, socklen_t size, double seconds) {
  const int fd = socket.Descriptor();
  if (connect(fd, address, size) != 0 && errno != EINPROGRESS) co_return SystemFailure("connect");
  for (pollfd state{.fd = fd, .events = POLLOUT}; poll(&state, 1, 0) == 0;) {
    DSEC_CO_TRY(co_await socket.Wait(true, seconds));
  }
  int reason = 0;
  socklen_t length = sizeof reason;
  DSEC_CO_TRY(Sys(getsockopt(fd, SOL_SOCKET, SO_ERROR, &reason, &length), "connect"));
  errno = reason;
  co_return Sys(-reason, "connect");
}

void Reset(Socket& socket) {
  const sockaddr nowhere{.sa_family = AF_UNSPEC};
  // A Unix socket has no such end.
  if (connect(socket.Descriptor(), &nowhere, sizeof nowhere) != 0)
    shutdown(socket.Descriptor(), SHUT_RDWR);
  socket.Wake();
}

Task<> Couple(Loop& loop, Socket& near, Socket& far, const Inspection& outbound) {
  const int on = 1;
  for (const Socket* socket : {&near, &far}) {
    fcntl(socket->Descriptor(), F_SETFL, O_NONBLOCK);
    setsockopt(socket->Descriptor(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    setsockopt(socket->Descriptor(), SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
  }
  Coupling coupling;
  const Inspection none;
  loop.Start("relay a connection", PourAndTell(far, near, none, coupling));
  const Result<> poured = co_await PourAndTell(near, far, outbound, coupling);
  if (coupling.open_directions > 0) co_await coupling.changed.Wait();
  co_return poured;
}

}  // namespace dsec
