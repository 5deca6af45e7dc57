#include "machine/monitor/tunnel.h"

#include <fcntl.h>

#include "base/clock.h"

namespace dsec::machine {

using wire::Kind;
using wire::Tag;

Result<> Tunnel::Open(Machine& machine, guest::Poller& poller) {
  constexpr double kPatience = 100;
  if (const std::optional<Error>& wreck = machine.Wreck()) return Fail(*wreck);
  if (!channel_ && !machine.Ready())
    return Fail(Code::kNotReady, "the machine's agent is not running");
  if (!channel_) channel_ = machine.Line().Open(request_.Bytes());
  if (asked_at_ == 0 || machine.Stopped() || request_.Is(Kind::kAcceptAt)) asked_at_ = SteadyTime();
  if (const std::optional<std::string>& failure = channel_->Opened()) {
    if (!failure->empty()) {
      const std::string place = request_.Has(Tag::kPath)
                                    ? "that socket"
                                    : "port " + std::to_string(request_.Int(Tag::kNumber));
      return Fail(Code::kNotReady, "nothing answers on " + place + " of the machine: " + *failure);
    }
    node_->Send(Message(Kind::kOk));
    opened_ = true;
  } else if (channel_->PeerClosed() || SteadyTime() >= asked_at_ + kPatience) {
    return Fail(Code::kNotReady, "the machine's agent did not answer");
  }
  poller.WakeAt(asked_at_ + kPatience);
  return {};
}

void Tunnel::Advance(Machine& machine, guest::Poller& poller) {
  if (!bridge_) {
    const Result<> opening = opened_ ? Ok() : Open(machine, poller);
    if (!opening) node_->Send(wire::Encode(opening));
    if (!opening || !node_->Open()) return node_.reset();
    if (!opened_ || !node_->Next()) return node_->Watch(poller, true);
    node_->Send(Message(Kind::kOk));
    bridge_.emplace(Fd(fcntl(node_->Descriptor(), F_DUPFD_CLOEXEC, 0)), std::move(channel_));
    node_.reset();
  }
  if (machine.Wreck()) return bridge_.reset();
  bridge_->Advance(poller);
}

}  // namespace dsec::machine
