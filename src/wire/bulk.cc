#include "wire/bulk.h"

#include <sys/socket.h>

#include <cstring>

#include "wire/protocol.h"

namespace dsec::wire {
namespace {

void Enlarge(char* length, size_t more) {
  uint32_t number = 0;
  std::memcpy(&number, length, sizeof number);
  number += more;
  std::memcpy(length, &number, sizeof number);
}

}  // namespace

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
