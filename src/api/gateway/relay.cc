#include "api/gateway/relay.h"

#include <fmt/format.h>

#include "cluster/protocol.h"
#include "http/trace.h"

namespace dsec::gateway {
// None of the client's own headers is passed on.
std::string Passage::Begin(std::string_view method, std::string_view target) const {
  std::string head = trip.Begin(method, target);
  fmt::format_to(std::back_inserter(head), "Authorization: Bearer {}\r\nX-Request-Id: {}\r\n",
                 cluster::EncodeCaller(caller), caller.request_id);
  return head;
}

Task<> RelayWithHead(http::Exchange& exchange, cluster::Peer& peer, http::Trip& trip,
                     std::string head, const std::string* body) {
  http::Trace& trace = http::TraceOf(exchange.Head());
  trace.node = peer.Name();
  trace.relayed = true;
  return http::Forward(exchange,
                       {trip, std::move(head), body, peer.Vigil(),
                        [&peer](const Error& error) { return peer.Unreachable(error).value(); },
                        [&peer] { peer.NoteAnswer(); }});
}

Task<> Relay(http::Exchange& exchange, Passage passage, std::string_view target,
             const std::string* body) {
  return RelayWithHead(exchange, passage.peer, passage.trip,
                       passage.Begin(exchange.Head().method, target), body);
}

}  // namespace dsec::gateway
