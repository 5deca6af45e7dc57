#include "guest/connection.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "wire/bulk.h"

namespace dsec::guest {

std::span<char> Scratch() {
  alignas(4096) static std::array<char, 64 << 10> buffer;
  return buffer;
}

void Connection::Drop() {
  outgoing_.clear();
  socket_.Reset();
}

size_t Connection::Push(std::string_view bytes) {
  size_t sent = 0;
  while (socket_ && sent < bytes.size()) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(send(socket_.Get(), &bytes[sent], bytes.size() - sent, MSG_NOSIGNAL));
    if (count >= 0) {
      sent += count;
    } else if (errno == EAGAIN) {
      break;
    } else {
      Drop();
    }
  }
  return sent;
}

void Connection::Send(const Message& message) {
  std::string_view rest = message.Bytes();
  if (outgoing_.empty()) rest.remove_prefix(Push(rest));
  if (socket_ && !rest.empty()) outgoing_.emplace_back(rest);
}

void Connection::Flush() {
  while (!outgoing_.empty()) {
    sent_ += Push(std::string_view(outgoing_.front()).substr(sent_));
    if (!socket_ || sent_ < outgoing_.front().size()) return;
    outgoing_.pop_front();
    sent_ = 0;
  }
}

void Connection::Receive() {
  const std::span<char> room = inbox_.Room();
  const ssize_t count = recv(socket_.Get(), room.data(), room.size(), 0);
  if (count > 0) {
    inbox_.Received(count);
  } else if (count == 0 || (errno != EAGAIN && errno != EINTR)) {
    Drop();
  }
}

std::optional<Message> Connection::Next() {
  auto message = inbox_.Next();
  if (message) return std::move(*message);
  Drop();
  return std::nullopt;
}

void Connection::Watch(Poller& poller, bool read) {
  if (Backlogged()) poller.Watch(socket_, POLLOUT, [this] { Flush(); });
  poller.Watch(socket_, read ? POLLIN : 0, [this] { Receive(); });
}

void Connection::Adopt(int socket) {
  socket_.Release();
  socket_.Reset(socket);
  SetBlocking(socket, true);
  wire::MakeRoomForData(socket);
}

void Connection::SendData(std::string_view bytes) {
  Push(wire::DataHead(bytes.size()));
  Push(bytes);
}

void Connection::SendDataFrom(const Fd& pipe, size_t size) {
  Push(wire::DataHead(size));
  while (socket_ && size > 0) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(splice(pipe.Get(), nullptr, socket_.Get(), nullptr, size, 0));
    if (count <= 0) return Drop();
    size -= count;
  }
}

void Connection::AwaitRead() const {
  constexpr timespec kLongestPause{.tv_nsec = 50'000'000};
  timespec pause{.tv_nsec = 50'000};
  for (int unread = 0; ioctl(socket_.Get(), SIOCOUTQ, &unread) == 0 && unread > 0;) {
    nanosleep(&pause, nullptr);
    pause.tv_nsec = std::min(pause.tv_nsec * 5 / 4, kLongestPause.tv_nsec);
  }
}

Result<Message> Connection::AwaitNext() {
  while (true) {
    if (auto message = Next()) return std::move(*message);
    if (!socket_) return Fail(Code::kUnavailable, "the transfer broke off");
    Receive();
  }
}

}  // namespace dsec::guest
