#pragma once

#include "machine/mux.h"

namespace dsec::machine {

// Passes bytes and half-closes between a socket that does not block and a channel.
class Bridge {
 public:
  Bridge(Fd socket, std::shared_ptr<Channel> channel)
      : socket_(std::move(socket)), channel_(std::move(channel)) {}

  // Once on each turn, unless it is done.
  void Advance(guest::Poller& poller);
  bool Done() const { return !socket_; }

 private:
  void Read();

  Fd socket_;
  std::shared_ptr<Channel> channel_;
  bool read_ended_ = false;
  bool write_ended_ = false;
};

}  // namespace dsec::machine
