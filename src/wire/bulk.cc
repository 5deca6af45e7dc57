#include "wire/bulk.h"

#include <sys/socket.h>

#include <cstring>
#include <utility>

#include "wire/protocol.h"

namespace dsec::wire {
namespace {

constexpr size_t kSmallRead = 4096;

void Enlarge(char* length, size_t more) {
  uint32_t number = 0;
  std::memcpy(&number, length, sizeof number);
  number += more;
  std::memcpy(length, &number, sizeof number);
}

}  // namespace

std::span<char> Inbox::Room() {
  const size_t size = Message::SizeOf(Unread()).value_or(0);
  bytes_.erase(0, start_);
  end_ -= std::exchange(start_, 0);
  const bool large = size > kSmallRead && size > end_ && size <= max_size_;
  bytes_.resize(large ? size : end_ + kSmallRead);
  return std::span(bytes_).subspan(end_);
}

Result<std::optional<Message>> Inbox::Next() {
  const std::string_view unread = Unread();
  const std::optional<size_t> size = Message::SizeOf(unread);
  if (size > max_size_) return Fail(Code::kInternal, "oversized message");
  if (!size || *size > unread.size()) return std::optional<Message>();
  std::string bytes;
  if (*size == bytes_.size()) {
    bytes.swap(bytes_);
    end_ = 0;
  } else {
    bytes = unread.substr(0, *size);
    start_ += *size;
  }
  DSEC_LET(Message message, Message::Parse(std::move(bytes)));
  return std::optional(std::move(message));
}

std::string DataHead(size_t size) {
  std::string head = Message(Kind::kData).Add(Tag::kBytes, "").Bytes();
  Enlarge(head.data(), size);
  Enlarge(&head[head.size() - Message::kLengthSize], size);
  return head;
}

void MakeRoomForData(int socket) {
  const int size = kChunkSize;  // Linux doubles it. Only speed depends on it.
  setsockopt(socket, SOL_SOCKET, SO_SNDBUF, &size, sizeof size);
}

}  // namespace dsec::wire
