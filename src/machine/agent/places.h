#pragma once

#include <list>
#include <map>

#include "machine/bridge.h"

namespace dsec::machine {

// The agent's ends of the monitor's channels: each leads to the guest, or to a place on loopback.
class Places {
 public:
  void Open(std::shared_ptr<Channel> channel, const Message& open);
  void Advance(guest::Poller& poller);

 private:
  // Waits for its socket to connect, or for its listener to be connected to.
  struct Waiting {
    std::shared_ptr<Channel> channel;
    Message request;
    Fd socket;
    const Fd* listener = nullptr;
    bool tried_both = false;  // Of IPv4 and IPv6.
  };

  Result<> Begin(Waiting& waiting);
  void Conclude(Waiting& waiting);

  std::list<Bridge> bridges_;
  std::list<Waiting> waiting_;
  std::map<std::string, Fd> listeners_;  // By address.
};

}  // namespace dsec::machine
