#include "node/network.h"

#include <fmt/core.h>
#include <netinet/in.h>

#include "base/clock.h"
#include "base/json_text.h"
#include "base/sockets.h"
#include "node/link.h"

namespace dsec::node {
namespace {

Result<Fd> NamespaceOf(Sandbox& box) {
  Backend& backend = box.host.backend;
  Result<Fd> space = backend.OpenNetworkNamespace(box.record.handle);
  if (!space && Alive(box) && !backend.Alive(box.record.handle)) box.host.on_lost(box);
  if (!Alive(box)) return Ended(box.record.info);
  return space;
}

// Without rules, a sandbox has no connection to lose.
bool IsCutOff(Sandbox& box) { return NetworkIsBroken(box) && !box.record.info.network.empty(); }

// The caller has the sandbox's network_turn.
Task<> SendRules(Sandbox& box, std::vector<std::string> rules) {
  DSEC_CO_LET(const Fd space, NamespaceOf(box));
  const bool was_broken = IsCutOff(box);
  const std::string handle = box.record.handle;
  box.record.relayed = true;
  const auto apply = [&] { return box.host.egress.Apply(handle, space.Get(), rules); };
  const Result<> applied = co_await box.host.relay_callers.Run(apply);
  if (!applied) {
    box.network_applied_at = -1;  // The relay may have either rules, so they need mending.
    co_return applied;
  }
  box.record.info.network = std::move(rules);
  box.network_applied_at = SteadyTime();
  if (!was_broken) co_return Ok();
  box.record.network_mended_at = Tidy(box.network_applied_at);
  AddEvent(box.record.events,
           {"events_lost", "network", "the relay ended, and its unread events with it"});
  box.host.on_changed(box);
  co_return Ok();
}

template <typename Address>
Task<Socket> ConnectWithin(Loop& loop, int space, int family, Address address) {
  constexpr double kPatience = 10;
  DSEC_CO_LET(Fd fd, SocketIn(space, family, SOCK_STREAM));
  Socket socket(loop, std::move(fd));
  const auto* generic = reinterpret_cast<const sockaddr*>(&address);
  const Result<> connected = co_await Connect(socket, generic, sizeof address, kPatience);
  if (connected) co_return socket;
  co_return Fail(Code::kNotReady, connected.error().message);
}

}  // namespace

Task<> ApplyNetwork(Sandbox& box, std::vector<std::string> rules) {
  DSEC_CO_LET(const Gate::Pass turn, co_await box.network_turn.Enter(kForever));
  if (rules.empty() && !box.record.relayed) co_return Ok();
  co_return co_await SendRules(box, std::move(rules));
}

bool NetworkIsBroken(Sandbox& box) {
  return box.record.relayed && box.host.egress.LostAt() > box.network_applied_at;
}

Task<> MendNetwork(Sandbox& box) {
  DSEC_CO_LET(const Gate::Pass turn, co_await box.network_turn.Enter(kForever));
  if (!NetworkIsBroken(box)) co_return Ok();
  co_return co_await SendRules(box, box.record.info.network);
}

Result<> CheckNetworkSince(Sandbox& box, double begin, double end) {
  if (!IsCutOff(box) && begin >= box.record.network_mended_at) {
    if (!box.record.relayed) return {};
    return box.host.egress.CheckDuring(box.record.handle, begin, std::min(end, SteadyTime()));
  }
  return Fail(
      Code::kNetworkUnavailable,
      "the command's result cannot be trusted: the node's network relay ended while it ran");
}

Task<Socket> ReachInto(Sandbox& box, Message request, double seconds) {
  DSEC_CO_LET(const auto link, co_await Link::Open(box, request));
  DSEC_CO_TRY(co_await link->Receive(seconds));
  co_return co_await link->GoPlain();
}

Task<Socket> ConnectToPort(Sandbox& box, int port) {
  if (port < 1 || port > UINT16_MAX) {
    co_return Fail(Code::kInvalidArgument, "a port is a number from 1 to 65535");
  }
  if (IsMachine(box)) {
    Message request(Kind::kConnectTo);
    request.AddInt(Tag::kNumber, port);
    co_return co_await ReachInto(box, std::move(request), kGuestPatience);
  }
  DSEC_CO_LET(const Fd space, NamespaceOf(box));
  const sockaddr_in four{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  const sockaddr_in6 six{AF_INET6, htons(port), 0, in6addr_loopback};
  Result<Socket> first = co_await ConnectWithin(box.host.loop, space.Get(), AF_INET, four);
  if (first || first.error().code != Code::kNotReady) co_return first;
  Result<Socket> second = co_await ConnectWithin(box.host.loop, space.Get(), AF_INET6, six);
  if (second) co_return second;
  co_return Fail(fmt::format("nothing answers on port {} of the sandbox", port), first.error());
}

}  // namespace dsec::node
