#pragma once

#include <memory>
#include <string>

#include "cli/client/servers.h"

namespace dsec::cli {

// A connection to the server that has been upgraded to a plain stream. For one thread at a time.
// Every wait fails with ECANCELED once `cancel_fd` is readable.
class Tunnel {
 public:
  // Tries each server until one is available. An error response becomes its Error.
  static Result<Tunnel> Open(const Servers& servers, const std::string& path, int cancel_fd);

  // Passes bytes and half-closes between the stream and a socket that does not block, until both
  // have ended.
  Result<> Relay(int socket);

 private:
  explicit Tunnel(int cancel_fd);

  Result<> Dial(const Endpoint& endpoint);
  Result<> Upgrade(const Endpoint& endpoint, const std::string& path);
  // Appends what has arrived, if anything has.
  Result<> Receive(std::string& bytes);
  // Removes what could be sent.
  Result<> Transmit(std::string& bytes);
  // False if `timeout_ms` passed.
  Result<bool> Await(int events, int socket = -1, int socket_events = 0, int timeout_ms = -1) const;

  std::unique_ptr<void, void (*)(void*)> easy_;
  int cancel_fd_;
  int fd_ = -1;
  bool ended_ = false;
  std::string incoming_;
};

}  // namespace dsec::cli
