#pragma once

#include "guest/connection.h"
#include "machine/bridge.h"
#include "machine/monitor/machine.h"

namespace dsec::machine {

// A kConnectTo, kListenAt or kAcceptAt of the node's, and the plain bytes that follow it.
class Tunnel {
 public:
  Tunnel(std::shared_ptr<guest::Connection> node, Message request)
      : node_(std::move(node)), request_(std::move(request)) {}

  void Advance(Machine& machine, guest::Poller& poller);
  bool Done() const { return bridge_ ? bridge_->Done() : !node_; }

 private:
  Result<> Open(Machine& machine, guest::Poller& poller);

  std::shared_ptr<guest::Connection> node_;
  Message request_;
  std::shared_ptr<Channel> channel_;
  double asked_at_ = 0;
  bool opened_ = false;
  std::optional<Bridge> bridge_;
};

}  // namespace dsec::machine
