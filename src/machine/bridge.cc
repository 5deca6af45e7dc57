#include "machine/bridge.h"

#include <sys/socket.h>

#include "base/clock.h"
#include "guest/connection.h"

namespace dsec::machine {

void Bridge::Advance(guest::Poller& poller) {
  Channel& channel = *channel_;
  if (const std::string_view unread = channel.Unread(); !unread.empty()) {
    const ssize_t count =
        write_ended_ ? -1 : send(socket_.Get(), unread.data(), unread.size(), MSG_NOSIGNAL);
    // What the socket's peer said before it stopped reading is still passed on.
    write_ended_ = count < 0 && (write_ended_ || errno != EAGAIN);
    channel.Consume(write_ended_ ? unread.size() : std::max<ssize_t>(count, 0));
  }
  const bool drained = channel.Unread().empty();
  if (drained && channel.PeerEnded() && !std::exchange(write_ended_, true)) {
    shutdown(socket_.Get(), SHUT_WR);
  }
  const bool cut = channel.PeerClosed() && (drained || !channel.PeerEnded());
  if (cut || (write_ended_ && channel.EndSent())) return socket_.Reset();
  if (write_ended_ && read_ended_ && !channel.Congested()) poller.WakeAt(SteadyTime() + 0.01);
  if (!drained) poller.Watch(socket_, POLLOUT, [] {});
  if (!read_ended_ && !channel.Congested()) poller.Watch(socket_, POLLIN, [this] { Read(); });
}

void Bridge::Read() {
  const std::span<char> buffer = guest::Scratch();
  const ssize_t count = recv(socket_.Get(), buffer.data(), buffer.size(), 0);
  if (count > 0) return channel_->Write({buffer.data(), static_cast<size_t>(count)});
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
  read_ended_ = true;
  channel_->End();
}

}  // namespace dsec::machine
