#include "guest/connection.h"

#include <sys/socket.h>

#include <array>

namespace dsec::guest {

std::span<char> Scratch() {
  static std::array<char, 64 << 10> buffer;
  return buffer;
}

void Connection::Send(const Message& message) {
  if (!socket_) return;
  std::string_view rest = message.Bytes();
  if (outgoing_.empty()) {
    // Only what the socket does not take at once is copied. Flush deals with a failure.
    const ssize_t count = send(socket_.Get(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (count > 0) rest.remove_prefix(count);
    if (rest.empty()) return;
  }
  outgoing_.emplace_back(rest);
  if (outgoing_.size() == 1) Flush();
}

void Connection::Flush() {
  while (!outgoing_.empty()) {
    const std::string_view rest = std::string_view(outgoing_.front()).substr(sent_);
    const ssize_t count = send(socket_.Get(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
    if (count < 0) {
      outgoing_.clear();
      socket_.Reset();
      return;
    }
    sent_ += count;
    if (sent_ == outgoing_.front().size()) {
      outgoing_.pop_front();
      sent_ = 0;
    }
  }
}

void Connection::Receive() {
  const std::span<char> buffer = Scratch();
  const ssize_t count = recv(socket_.Get(), buffer.data(), buffer.size(), 0);
  if (count > 0) {
    reader_.Feed({buffer.data(), static_cast<size_t>(count)});
  } else if (count == 0 || (errno != EAGAIN && errno != EINTR)) {
    outgoing_.clear();
    socket_.Reset();
  }
}

std::optional<Message> Connection::Next() {
  auto message = reader_.Next();
  if (message) return std::move(*message);
  socket_.Reset();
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
}

Result<Message> Connection::AwaitNext() {
  while (true) {
    if (auto message = Next()) return std::move(*message);
    if (!socket_) return Fail(Code::kUnavailable, "the transfer broke off");
    Receive();
  }
}

}  // namespace dsec::guest
