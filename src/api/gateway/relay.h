#pragma once

#include <string>
#include <string_view>

#include "cluster/peer.h"
#include "http/proxy.h"

namespace dsec::gateway {

// A request on its way to a node.
struct Passage {
  const Caller& caller;
  cluster::Peer& peer;
  http::Trip& trip;

  // The start of its head.
  std::string Begin(std::string_view method, std::string_view target) const;
};

// Passes a client's request to the node and the response back, in flat memory. `body` is the whole
// body if it has been read already. A node that fails on the way is kUnavailable, and may have
// carried the request out.
Task<> Relay(http::Exchange& exchange, Passage passage, std::string_view target,
             const std::string* body = nullptr);
// The same with a head of the caller's making.
Task<> RelayWithHead(http::Exchange& exchange, cluster::Peer& peer, http::Trip& trip,
                     std::string head, const std::string* body);

}  // namespace dsec::gateway
