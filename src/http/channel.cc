#include "http/channel.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <climits>

#include "base/clock.h"
#include "base/fan_out.h"
#include "base/sockets.h"

namespace dsec::http {
namespace {

int Capped(size_t size) { return static_cast<int>(std::min<size_t>(size, INT_MAX)); }

// One direction of a coupling, which is bounded as those of Couple are.
Task<bool> CopyOneWay(Channel& from, Channel& to, int& open_directions) {
  constexpr size_t kPiece = 16 << 10;  // A record of TLS.
  constexpr int kPiecesInATurn = 64;
  constexpr double kHalfClosedPatience = 30;
  constexpr double kUnreadPatience = 600;
  std::string buffer(kPiece, '\0');
  for (int pieces = 1;; ++pieces) {
    if (pieces % kPiecesInATurn == 0) co_await Sleep(0);
    const bool half_closed = open_directions < 2;
    const Result<size_t> count = co_await from.Read(buffer, kHalfClosedPatience);
    if (!count && count.error().system_error == ETIMEDOUT && !half_closed) continue;
    if (!count) break;
    std::string_view piece(buffer.data(), *count);
    if (piece.empty()) to.EndOutput();
    const Result<> written = co_await to.Write(piece, kUnreadPatience);
    if (written && *count > 0) continue;
    if (!written && written.error().system_error == ETIMEDOUT) break;
    --open_directions;  // The other one still delivers what `to` has sent.
    co_return true;
  }
  Reset(from.Raw());
  Reset(to.Raw());
  co_return true;
}

}  // namespace

Task<> Channel::AcceptTls(const Tls& tls, double seconds) {
  constexpr char kHandshakeRecord = 0x16;
  constexpr double kLongestHandshake = 30;
  char first = 0;
  while (recv(Descriptor(), &first, 1, MSG_PEEK | MSG_DONTWAIT) < 0 && errno == EAGAIN) {
    DSEC_CO_TRY(co_await socket_.Wait(false, seconds));
  }
  if (first != kHandshakeRecord) co_return Ok();
  co_return co_await Shake(tls, nullptr, std::min(seconds, kLongestHandshake));
}

Task<> Channel::ConnectTls(const Tls& tls, const std::string& server, double seconds) {
  DSEC_CO_TRY(co_await Shake(tls, &server, seconds));
  if (!tls.WantsPeer() || security_ == Security::kPeer) co_return Ok();
  co_return Fail(Code::kUnavailable, "TLS: it did not use the shared key");
}

Task<> Channel::Shake(const Tls& tls, const std::string* server, double seconds) {
  const double deadline = SteadyTime() + seconds;
  DSEC_CO_LET(session_, tls.Begin(Descriptor(), server));
  while (true) {
    ERR_clear_error();
    const int status = SSL_do_handshake(session_.get());
    if (status == 1) break;
    const auto verdict = SSL_get_verify_result(session_.get());
    if (ERR_GET_REASON(ERR_peek_last_error()) == SSL_R_CERTIFICATE_VERIFY_FAILED) {
      const std::string reason = X509_verify_cert_error_string(verdict);
      const Error error{Code::kUnavailable, "TLS: " + reason, EPROTO};
      co_return Fail(error);
    }
    DSEC_CO_TRY(co_await AwaitRetry(status, deadline - SteadyTime()));
  }
  security_ = SSL_session_reused(session_.get()) == 1 ? Security::kPeer : Security::kTls;
  co_return Ok();
}

Task<> Channel::AwaitRetry(int status, double seconds) {
  const int reason = SSL_get_error(session_.get(), status);
  if (reason == SSL_ERROR_SYSCALL && errno != 0) co_return SystemFailure("TLS");
  // OpenSSL takes a socket that we have reset for one that is still connecting. It is always ready.
  if (reason == SSL_ERROR_WANT_READ && errno == ENOTCONN) co_return SystemFailure("TLS");
  if (reason != SSL_ERROR_WANT_READ && reason != SSL_ERROR_WANT_WRITE) {
    const Error error{Code::kUnavailable, "TLS: " + TlsFailure(), EPROTO};
    co_return Fail(error);
  }
  co_return co_await socket_.Wait(reason == SSL_ERROR_WANT_WRITE, seconds);
}

Task<size_t> Channel::Read(std::span<char> buffer, double seconds) {
  if (!unread_.empty()) {
    const size_t count = unread_.copy(buffer.data(), buffer.size());
    unread_.erase(0, count);
    co_return count;
  }
  if (!session_) co_return co_await socket_.Read(buffer, seconds);
  // A part of a record is no progress, or a client could drip one for hours.
  const double deadline = SteadyTime() + seconds;
  while (true) {
    ERR_clear_error();
    const int count = SSL_read(session_.get(), buffer.data(), Capped(buffer.size()));
    if (count > 0) co_return count;
    if (SSL_get_error(session_.get(), count) == SSL_ERROR_ZERO_RETURN) co_return 0;
    DSEC_CO_TRY(co_await AwaitRetry(count, deadline - SteadyTime()));
  }
}

Task<> Channel::Write(std::string_view& bytes, double seconds) {
  while (!bytes.empty()) {
    if (session_) ERR_clear_error();
    const ssize_t count =
        session_ ? SSL_write(session_.get(), bytes.data(), Capped(bytes.size()))
                 : send(Descriptor(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count > 0) {
      bytes.remove_prefix(count);
    } else if (session_) {
      DSEC_CO_TRY(co_await AwaitRetry(static_cast<int>(count), seconds));
    } else if (errno == EAGAIN || errno == EINTR) {
      DSEC_CO_TRY(co_await socket_.Wait(true, seconds));
    } else {
      co_return SystemFailure("send");
    }
  }
  co_return Ok();
}

bool Channel::HasInput() const {
  if (!unread_.empty() || (session_ && SSL_has_pending(session_.get()) == 1)) return true;
  return IsReadable(Descriptor());
}

bool IsReadable(int socket) {
  pollfd state{.fd = socket, .events = POLLIN};
  return poll(&state, 1, 0) > 0;
}

void Channel::EndOutput() {
  if (session_) SSL_shutdown(session_.get());
  shutdown(Descriptor(), SHUT_WR);
}

Task<> CoupleChannels(Loop& loop, Channel& near, Channel& far) {
  if (near.GetSecurity() == Security::kPlain && far.GetSecurity() == Security::kPlain) {
    const Inspection none;
    co_return co_await Couple(loop, near.Raw(), far.Raw(), none);
  }
  int open_directions = 2;
  const IndexedWork copy = [&](size_t way) {
    return way == 0 ? CopyOneWay(near, far, open_directions)
                    : CopyOneWay(far, near, open_directions);
  };
  co_return co_await FanOut(loop, 2, 2, copy);
}

}  // namespace dsec::http
