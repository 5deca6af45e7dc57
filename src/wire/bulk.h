#pragma once

#include <optional>
#include <span>
#include <string>

#include "base/message.h"

// For connections that carry files, where each copy of the bytes shows in the speed.
namespace dsec::wire {

// Cuts what a socket receives into messages. A large one is received where it will stay.
class Inbox {
 public:
  explicit Inbox(size_t max_size) : max_size_(max_size) {}

  // Where to receive next; never empty. It lasts until the next call.
  std::span<char> Room();
  void Received(size_t count) { end_ += count; }
  // Empty until a whole message has been received.
  Result<std::optional<Message>> Next();

 private:
  std::string_view Unread() const { return std::string_view(bytes_).substr(start_, end_ - start_); }

  size_t max_size_;
  std::string bytes_;
  size_t start_ = 0;
  size_t end_ = 0;
};

// What precedes `size` bytes to make them a kData.
std::string DataHead(size_t size);

// Lets a whole kData wait in the socket, so that its two ends need not take turns.
void MakeRoomForData(int socket);

}  // namespace dsec::wire
