#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/loop.h"
#include "http/message.h"
#include "http/tls.h"

namespace dsec::http {

// A socket, with TLS or without. One read and one write may be pending at a time, and each fails
// with system_error ETIMEDOUT after `seconds` without progress. The process must ignore SIGPIPE.
class Channel {
 public:
  explicit Channel(Socket socket) : socket_(std::move(socket)) {}

  // For a server. It stays plain if the client does not begin with TLS.
  Task<> AcceptTls(const Tls& tls, double seconds);
  // The arguments are as for Tls::Begin.
  Task<> ConnectTls(const Tls& tls, const std::string& server, double seconds);
  Security GetSecurity() const { return security_; }

  // Returns 0 at the end.
  Task<size_t> Read(std::span<char> buffer, double seconds = kForever);
  // Takes what it has sent off `bytes`, so that it can go on after a timeout.
  Task<> Write(std::string_view& bytes, double seconds = kForever);
  // The next reads give these first.
  void Unread(std::string_view bytes) { unread_.insert(0, bytes); }
  // Whether a read would not wait.
  bool HasInput() const;
  void EndOutput();

  Socket& Raw() { return socket_; }
  int Descriptor() const { return socket_.Descriptor(); }

 private:
  Task<> Shake(const Tls& tls, const std::string* server, double seconds);
  // Waits for what a call of OpenSSL's that returned `status` lacks, or fails as it did.
  Task<> AwaitRetry(int status, double seconds);

  Socket socket_;
  Tls::Session session_{nullptr, nullptr};
  Security security_ = Security::kPlain;
  std::string unread_;
};

bool IsReadable(int socket);

// As Couple does for sockets.
Task<> CoupleChannels(Loop& loop, Channel& near, Channel& far);

}  // namespace dsec::http
