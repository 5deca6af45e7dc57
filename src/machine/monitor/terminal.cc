#include "machine/monitor/terminal.h"

#include <sys/socket.h>

#include <algorithm>

#include "base/text.h"
#include "guest/connection.h"
#include "jail/plan.h"

namespace dsec::machine {
namespace {

constexpr size_t kKept = 256 << 10;  // And up to as much again.

}  // namespace

Result<Fd> Terminal::Open() {
  Drain();
  DSEC_LET(auto ends, jail::MakeSocketPair());
  socket_ = std::move(ends[0]);
  return std::move(ends[1]);
}

void Terminal::Watch(guest::Poller& poller) {
  poller.Watch(socket_, POLLIN, [this] { Drain(); });
  if (unsent_.empty()) return;
  poller.Watch(socket_, POLLOUT, [this] {
    const ssize_t count =
        send(socket_.Get(), unsent_.data(), unsent_.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    unsent_.erase(0, std::max<ssize_t>(count, 0));
  });
}

void Terminal::Drain() {
  const std::span<char> buffer = guest::Scratch();
  for (size_t taken = 0; socket_ && taken < kKept;) {
    const ssize_t count = recv(socket_.Get(), buffer.data(), buffer.size(), MSG_DONTWAIT);
    if (count == 0 || (count < 0 && errno != EAGAIN)) socket_.Reset();
    if (count <= 0) break;
    kept_.append(buffer.data(), count);
    taken += count;
  }
  if (kept_.size() <= 2 * kKept) return;
  dropped_ += static_cast<int64_t>(kept_.size() - kKept);
  kept_.erase(0, kept_.size() - kKept);
}

std::string_view Terminal::From(int64_t& offset) const {
  offset = std::clamp(offset, dropped_, dropped_ + std::ssize(kept_));
  return std::string_view(kept_).substr(offset - dropped_);
}

std::string Terminal::Tail() {
  constexpr size_t kLength = 3500;  // It must fit in an error.
  Drain();
  std::string tail(LastBytes(kept_, kLength));
  std::erase_if(tail, [](char c) { return c != '\n' && (c < ' ' || c > '~'); });
  return std::string(Trim(tail));
}

Result<> Terminal::Type(std::string_view bytes) {
  if (unsent_.size() > kKept)
    return Fail(Code::kSandboxBroken, "the machine does not read its serial console");
  unsent_ += bytes;
  return {};
}

}  // namespace dsec::machine
