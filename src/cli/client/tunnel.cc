#include "cli/client/tunnel.h"

#include <curl/curl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>

#include "base/text.h"
#include "cli/client/curl_setup.h"
#include "cli/client/fields.h"
#include "cli/client/transfer.h"

namespace dsec::cli {
namespace {

constexpr size_t kTunnelPiece = 64 << 10;

Failure TunnelBroke(CURLcode code) {
  return Fail(Code::kUnavailable,
              std::string("the connection to the server failed: ") + curl_easy_strerror(code));
}

bool WouldBlock() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

Tunnel::Tunnel(int cancel_fd) : easy_(curl_easy_init(), curl_easy_cleanup), cancel_fd_(cancel_fd) {}

Result<Tunnel> Tunnel::Open(const Servers& servers, const std::string& path, int cancel_fd) {
  for (size_t tried = 1;; ++tried) {
    const size_t index = servers.Current();
    Tunnel tunnel(cancel_fd);
    Result<> opened = tunnel.Dial(servers.At(index));
    if (opened) opened = tunnel.Upgrade(servers.At(index), path);
    if (opened) return tunnel;
    if (opened.error().code != Code::kUnavailable) return Fail(opened.error());
    servers.Leave(index);
    if (tried == servers.Count()) return Fail(opened.error());
  }
}

// libcurl makes the connection, with its proxy and its TLS, but has no upgrade except WebSocket.
Result<> Tunnel::Dial(const Endpoint& endpoint) {
  CURL* easy = easy_.get();
  SetUpConnection(easy, endpoint);
  curl_easy_setopt(easy, CURLOPT_URL, endpoint.url.c_str());
  curl_easy_setopt(easy, CURLOPT_CONNECT_ONLY, 1L);
  curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, CURL_HTTP_VERSION_1_1);
  curl_easy_setopt(easy, CURLOPT_HTTPPROXYTUNNEL, 1L);
  const CURLcode code = curl_easy_perform(easy);
  DSEC_TRY(CheckTrust(code, endpoint, curl_easy_strerror(code)));
  if (code != CURLE_OK) return TunnelBroke(code);
  curl_easy_getinfo(easy, CURLINFO_ACTIVESOCKET, &fd_);
  return {};
}

Result<> Tunnel::Upgrade(const Endpoint& endpoint, const std::string& path) {
  const std::string target = endpoint.url.substr(endpoint.url.find("://") + 3) + path;
  const std::string authority = target.substr(0, target.find('/'));
  std::string request = fmt::format(
      "GET {} HTTP/1.1\r\nHost: {}\r\nAuthorization: Bearer {}\r\n"
      "Connection: Upgrade\r\nUpgrade: tcp\r\n\r\n",
      target.substr(authority.size()), authority.substr(authority.rfind('@') + 1), endpoint.key);
  while (!request.empty()) {
    DSEC_TRY(Await(POLLOUT));
    DSEC_TRY(Transmit(request));
  }
  while (!ended_ && incoming_.size() < kTunnelPiece) {
    const size_t before = incoming_.size();
    DSEC_TRY(Receive(incoming_));
    if (const size_t end = incoming_.find("\r\n\r\n"); end != std::string::npos) {
      if (incoming_.starts_with("HTTP/1.1 101")) {
        incoming_.erase(0, end + 4);
        return {};
      }
      if (const Result<Json> body = ParseJson(incoming_.substr(end + 4)))
        return Fail(ErrorOf(*body));
      if (Lowercase(incoming_.substr(0, end)).find("json") == std::string::npos) break;
    }
    if (incoming_.size() > before) continue;
    DSEC_LET(const bool heard, Await(POLLIN, -1, 0, kSilenceSeconds * 1000));
    if (!heard && endpoint.has_peers) DSEC_TRY(Probe(endpoint, cancel_fd_));
  }
  return Fail(Code::kUnavailable,
              "the server did not upgrade the connection: " +
                  incoming_.substr(0, std::min<size_t>(incoming_.find('\r'), 80)));
}

Result<> Tunnel::Receive(std::string& bytes) {
  const size_t before = bytes.size();
  bytes.resize(before + kTunnelPiece);
  size_t count = 0;
  const CURLcode code = curl_easy_recv(easy_.get(), &bytes[before], kTunnelPiece, &count);
  bytes.resize(before + count);
  ended_ = code == CURLE_OK && count == 0;
  return code == CURLE_OK || code == CURLE_AGAIN ? Ok() : TunnelBroke(code);
}

Result<> Tunnel::Transmit(std::string& bytes) {
  size_t count = 0;
  const CURLcode code = curl_easy_send(easy_.get(), bytes.data(), bytes.size(), &count);
  bytes.erase(0, count);
  return code == CURLE_OK || code == CURLE_AGAIN ? Ok() : TunnelBroke(code);
}

Result<bool> Tunnel::Await(int events, int socket, int socket_events, int timeout_ms) const {
  // A socket that has hung up is always ready, so one that nothing is wanted of is left out.
  const auto watch = [](int fd, int wanted) {
    return pollfd{.fd = wanted != 0 ? fd : -1, .events = static_cast<short>(wanted)};
  };
  std::array fds = {watch(cancel_fd_, POLLIN), watch(fd_, events), watch(socket, socket_events)};
  DSEC_TRY(Sys(TEMP_FAILURE_RETRY(poll(fds.data(), fds.size(), timeout_ms)), "poll"));
  if (fds[0].revents != 0) return Fail({Code::kInternal, "interrupted", ECANCELED});
  return fds[1].revents != 0 || fds[2].revents != 0;
}

Result<> Tunnel::Relay(int socket) {
  std::string outgoing;
  for (bool local_ended = false;;) {
    if (!local_ended && outgoing.empty()) {
      outgoing.resize(kTunnelPiece);
      const ssize_t count = recv(socket, outgoing.data(), outgoing.size(), 0);
      if (count < 0 && !WouldBlock()) return {};  // The local program has gone.
      outgoing.resize(std::max<ssize_t>(count, 0));
      local_ended = count == 0;
      if (local_ended) shutdown(fd_, SHUT_WR);
    }
    if (!outgoing.empty()) DSEC_TRY(Transmit(outgoing));

    if (!ended_ && incoming_.empty()) {
      DSEC_TRY(Receive(incoming_));
      if (ended_) shutdown(socket, SHUT_WR);
    }
    // TLS may hold more than poll can see, so after a piece has passed, the next is asked for.
    const bool flowing = !incoming_.empty();
    if (flowing) {
      const ssize_t count = send(socket, incoming_.data(), incoming_.size(), MSG_NOSIGNAL);
      if (count < 0 && !WouldBlock()) return {};
      incoming_.erase(0, std::max<ssize_t>(count, 0));
    }
    if (local_ended && ended_) return {};
    const int far = (ended_ || flowing ? 0 : POLLIN) | (outgoing.empty() ? 0 : POLLOUT);
    const int near = (local_ended || !outgoing.empty() ? 0 : POLLIN) | (flowing ? POLLOUT : 0);
    DSEC_TRY(Await(far, socket, near));
  }
}

}  // namespace dsec::cli
