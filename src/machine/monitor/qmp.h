#pragma once

#include <deque>
#include <optional>
#include <string>

#include "guest/poller.h"

namespace dsec::machine {

// QEMU's control socket. Arguments are the JSON text of an object. A failure is kUnavailable if
// QEMU has gone, and else kInvalidArgument with its reason.
class Qmp {
 public:
  struct Event {
    std::string name;
    std::string status;  // Its "status", or its "open" as text.
  };

  explicit Qmp(Fd socket) : socket_(std::move(socket)) {}

  // Both block. `fd` goes along unless it is negative.
  Result<> Call(std::string_view command, std::string_view arguments = "{}", int fd = -1);
  Result<> AwaitMigration();

  // QEMU's RunState. Blocks.
  Result<std::string> Status();

  std::optional<Event> NextEvent();
  void Watch(guest::Poller& poller);
  bool Gone() const { return gone_; }

 private:
  // Blocks until something comes.
  Result<> Receive();

  Fd socket_;
  std::string unparsed_;
  std::string status_;
  std::deque<Event> events_;
  std::optional<Result<>> answer_;
  std::optional<Result<>> migration_;
  bool gone_ = false;
};

// As a JSON string.
std::string Quoted(std::string_view text);

}  // namespace dsec::machine
