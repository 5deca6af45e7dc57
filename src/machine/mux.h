#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "base/message.h"
#include "guest/poller.h"
#include "machine/protocol.h"

namespace dsec::machine {

// One of a Mux's streams. It closes when its user drops it.
class Channel {
 public:
  // The most that is on its way in each direction.
  static constexpr int64_t kWindow = 512 << 10;

  void Write(std::string_view bytes) { unsent_ += bytes; }
  void End() { ending_ = true; }
  // Nothing more should be written for now.
  bool Congested() const { return std::ssize(unsent_) >= kWindow / 2; }

  std::string_view Unread() const { return received_; }
  void Consume(size_t count) {
    received_.erase(0, count);
    owed_ += static_cast<int64_t>(count);
  }
  bool PeerEnded() const { return peer_ended_; }
  bool PeerClosed() const { return peer_closed_; }
  bool EndSent() const { return end_sent_; }
  int64_t Id() const { return id_; }
  // Once the peer has answered a kOpen: why it failed, or nothing.
  const std::optional<std::string>& Opened() const { return opened_; }

 private:
  friend class Mux;

  int64_t id_ = 0;
  std::optional<Message> greeting_;  // A kOpen or a kOpened, which goes first.
  std::optional<std::string> opened_;
  std::string unsent_;
  std::string received_;
  int64_t credit_ = kWindow;
  int64_t owed_ = 0;
  bool ending_ = false;
  bool end_sent_ = false;
  bool peer_ended_ = false;
  bool peer_closed_ = false;
};

// Many streams over a machine's one serial line, so that a slow reader holds up only its own. What
// it keeps is bounded whatever the other end sends.
class Mux {
 public:
  // The channels stay as they are. An empty descriptor leaves it without a line.
  void Attach(Fd line);
  // Closes every channel, and ignores all that comes before the next kSync.
  void AwaitSync();
  void CloseAll();
  // While it is held, only Send sends anything.
  void Hold(bool held) { held_ = held; }

  void Send(const Message& frame) { outgoing_ += frame.Bytes(); }
  static Message Sync();
  // The next frame that is not for a channel that it has. A failure means the peer broke the rules.
  Result<std::optional<Message>> Next();

  std::shared_ptr<Channel> Open(std::string_view request);
  // For a kOpen that Next has returned, and then its answer.
  std::shared_ptr<Channel> Adopt(const Message& open);
  static void Answer(Channel& channel, std::string_view failure);

  // Once on each turn, after the channels' users. Sends what it can.
  void Watch(guest::Poller& poller);
  size_t Backlog() const { return outgoing_.size(); }
  bool HungUp() const { return hung_up_; }

 private:
  Result<> Deliver(Channel& channel, const Message& frame);
  // False once the channel is closed.
  bool Queue(Channel& channel, bool dropped);
  void Receive();
  void Transmit();

  Fd line_;
  std::string incoming_;
  size_t parsed_ = 0;
  std::string outgoing_;
  std::map<int64_t, std::shared_ptr<Channel>> channels_;
  int64_t opened_ = 0;
  bool syncing_ = false;
  bool held_ = false;
  bool hung_up_ = false;
};

}  // namespace dsec::machine
