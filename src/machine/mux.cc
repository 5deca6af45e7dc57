#include "machine/mux.h"

#include <algorithm>

#include "guest/connection.h"

namespace dsec::machine {
namespace {

constexpr size_t kLargestFrame = 4 << 20;
constexpr int64_t kLargestPiece = 32 << 10;
constexpr size_t kMostOutgoing = 128 << 10;

Failure Violation() { return Fail(Code::kSandboxBroken, "its agent broke the rules of its line"); }

Message About(Frame kind, const Channel& channel) {
  return Message(kind).AddInt(Part::kChannel, channel.Id());
}

}  // namespace

Message Mux::Sync() {
  return Message(Frame::kSync).Add(Part::kText, "dsec line 1: 7c1e0f5a93b84d26");
}

void Mux::Attach(Fd line) {
  line_ = std::move(line);
  hung_up_ = false;
  if (line_) guest::SetBlocking(line_.Get(), false);
}

void Mux::AwaitSync() {
  CloseAll();
  outgoing_.clear();
  syncing_ = true;
}

void Mux::CloseAll() {
  for (const auto& [id, channel] : std::exchange(channels_, {})) channel->peer_closed_ = true;
}

std::shared_ptr<Channel> Mux::Open(std::string_view request) {
  const auto channel = std::make_shared<Channel>();
  channel->id_ = ++opened_;
  channel->greeting_ = About(Frame::kOpen, *channel).Add(Part::kContent, request);
  return channels_[channel->id_] = channel;
}

std::shared_ptr<Channel> Mux::Adopt(const Message& open) {
  const auto channel = std::make_shared<Channel>();
  channel->id_ = open.Int(Part::kChannel);
  return channels_[channel->id_] = channel;
}

void Mux::Answer(Channel& channel, std::string_view failure) {
  channel.greeting_ = About(Frame::kOpened, channel).Add(Part::kText, failure);
}

Result<std::optional<Message>> Mux::Next() {
  constexpr size_t kLongestText = 1024;
  while (true) {
    if (syncing_) {
      const std::string mark = Sync().Bytes();
      const size_t at = incoming_.find(mark, parsed_);
      syncing_ = at == std::string::npos;
      parsed_ =
          syncing_ ? incoming_.size() - std::min(incoming_.size() - parsed_, mark.size()) : at;
    }
    const std::string_view rest = std::string_view(incoming_).substr(parsed_);
    const size_t size = syncing_ ? SIZE_MAX : Message::SizeOf(rest).value_or(SIZE_MAX);
    if (size != SIZE_MAX && size > kLargestFrame) return Violation();
    if (size > rest.size()) {
      incoming_.erase(0, std::exchange(parsed_, 0));
      return std::nullopt;
    }
    Result<Message> frame = Message::Parse(std::string(rest.substr(0, size)));
    parsed_ += size;
    if (!frame) return Violation();
    if (frame->Kind<Frame>() <= Frame::kOpen) return std::move(*frame);
    const auto found = channels_.find(frame->Int(Part::kChannel));
    if (found == channels_.end()) continue;
    if (frame->Is(Frame::kOpened)) {
      found->second->opened_ = frame->View(Part::kText).substr(0, kLongestText);
    } else {
      DSEC_TRY(Deliver(*found->second, *frame));
    }
    if (found->second->peer_closed_) channels_.erase(found);
  }
}

Result<> Mux::Deliver(Channel& channel, const Message& frame) {
  if (frame.Is(Frame::kBytes)) {
    channel.received_ += frame.View(Part::kContent);
    if (std::ssize(channel.received_) + channel.owed_ > Channel::kWindow) return Violation();
  } else if (frame.Is(Frame::kCredit)) {
    channel.credit_ +=
        std::clamp<int64_t>(frame.Int(Part::kCount), 0, Channel::kWindow - channel.credit_);
  } else if (frame.Is(Frame::kEnd)) {
    channel.peer_ended_ = true;
  } else {
    channel.peer_closed_ = true;
  }
  return {};
}

bool Mux::Queue(Channel& channel, bool dropped) {
  if (const auto greeting = std::exchange(channel.greeting_, std::nullopt)) Send(*greeting);
  // One piece a turn keeps the channels fair. What is dropped says its last words at once.
  while (!channel.unsent_.empty() && channel.credit_ > 0) {
    const int64_t size = std::min({std::ssize(channel.unsent_), channel.credit_, kLargestPiece});
    Send(About(Frame::kBytes, channel)
             .Add(Part::kContent, std::string_view(channel.unsent_).substr(0, size)));
    channel.unsent_.erase(0, size);
    channel.credit_ -= size;
    if (!dropped && outgoing_.size() >= kMostOutgoing) break;
  }
  if (channel.owed_ >= Channel::kWindow / 4) {
    Send(About(Frame::kCredit, channel).AddInt(Part::kCount, std::exchange(channel.owed_, 0)));
  }
  if (channel.ending_ && channel.unsent_.empty() && !std::exchange(channel.end_sent_, true)) {
    Send(About(Frame::kEnd, channel));
  }
  if (dropped) Send(About(Frame::kClose, channel));
  return !dropped;
}

void Mux::Watch(guest::Poller& poller) {
  if (!line_) return;
  if (!held_ && outgoing_.size() < kMostOutgoing) {
    std::erase_if(channels_, [this](const auto& named) {
      return !Queue(*named.second, named.second.use_count() == 1);
    });
  }
  // Sending may have made room for a user, who has been asked already.
  if (outgoing_.size() >= kLargestPiece) poller.Watch(line_, POLLOUT, [] {});
  Transmit();
  if (!outgoing_.empty()) poller.Watch(line_, POLLOUT, [] {});
  poller.Watch(line_, POLLIN, [this] { Receive(); });
}

void Mux::Transmit() {
  while (!outgoing_.empty()) {
    const ssize_t count = write(line_.Get(), outgoing_.data(), outgoing_.size());
    if (count <= 0) return;
    outgoing_.erase(0, count);
  }
}

// A virtio port gives a page at a time.
void Mux::Receive() {
  const std::span<char> buffer = guest::Scratch();
  for (size_t taken = 0; taken < kMostOutgoing;) {
    const ssize_t count = read(line_.Get(), buffer.data(), buffer.size());
    hung_up_ = count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR);
    if (count <= 0) return;
    incoming_.append(buffer.data(), count);
    taken += count;
  }
}

}  // namespace dsec::machine
