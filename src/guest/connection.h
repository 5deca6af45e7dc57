#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "base/fd.h"
#include "base/message.h"
#include "guest/poller.h"
#include "wire/protocol.h"

namespace dsec::guest {

using wire::Kind;
using wire::Tag;

// The guest's end of one operation. The node closes it.
class Connection {
 public:
  explicit Connection(Fd socket) : socket_(std::move(socket)) {}

  // Queues what the socket does not take at once. Dropped if the node has gone.
  void Send(const Message& message);
  std::optional<Message> Next();

  // With `read` false, the node is held back until there is room for what it sends.
  void Watch(Poller& poller, bool read);
  void WatchHangUp(Poller& poller, std::function<void()> handler) const {
    poller.Watch(socket_, 0, std::move(handler));
  }
  bool Open() const { return static_cast<bool>(socket_); }
  bool Backlogged() const { return !outgoing_.empty(); }
  int Descriptor() const { return socket_.Get(); }

  // For a child that has taken the connection over, as `socket`. What follows blocks.
  void Adopt(int socket);
  // Each sends one kData. The pipe must hold `size` bytes.
  void SendData(std::string_view bytes);
  void SendDataFrom(const Fd& pipe, size_t size);
  Result<Message> AwaitNext();
  // Until all that was sent has been read, or the node has gone.
  void AwaitRead() const;

 private:
  // Returns how much the socket took.
  size_t Push(std::string_view bytes);
  void Flush();
  void Drop();
  void Receive();

  Fd socket_;
  MessageReader inbox_{1U << 30};
  std::deque<std::string> outgoing_;
  size_t sent_ = 0;  // Of the first in the queue.
};

// The buffer for every other read of the guest, which has one thread. It is whole pages.
std::span<char> Scratch();

}  // namespace dsec::guest
