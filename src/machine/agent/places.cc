#include "machine/agent/places.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstring>

#include "machine/agent/workload.h"
#include "wire/protocol.h"

namespace dsec::machine {
namespace {

using wire::Kind;
using wire::Tag;

template <typename Address>
std::string BytesOf(const Address& address) {
  return {reinterpret_cast<const char*>(&address), sizeof address};
}

// The bytes of a sockaddr.
std::string PlaceOf(const Message& request, bool six) {
  if (request.Has(Tag::kPath)) return BytesOf(sa_family_t{AF_UNIX}) + request.Text(Tag::kPath);
  const uint16_t port = htons(request.Int(Tag::kNumber));
  if (six) return BytesOf(sockaddr_in6{AF_INET6, port, 0, in6addr_loopback});
  return BytesOf(sockaddr_in{AF_INET, port, {htonl(INADDR_LOOPBACK)}});
}

// `use` is connect or bind.
Result<Fd> SocketAt(const std::string& place, decltype(connect) use) {
  sockaddr_storage address{};
  std::memcpy(&address, place.data(), std::min(place.size(), sizeof address));
  DSEC_LET(Fd fd, SysFd(socket(address.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                        "open a socket"));
  if (use(fd.Get(), reinterpret_cast<const sockaddr*>(&address), place.size()) == 0 ||
      errno == EINPROGRESS)
    return fd;
  return SystemFailure("use the port");
}

}  // namespace

void Places::Open(std::shared_ptr<Channel> channel, const Message& open) {
  Result<Message> request = Message::Parse(open.Text(Part::kContent));
  if (!request) {
    if (Result<Fd> guest = ConnectToGuest())
      bridges_.emplace_back(std::move(*guest), std::move(channel));
    return;
  }
  Waiting waiting{std::move(channel), std::move(*request)};
  const Result<> begun = Begin(waiting);
  if (begun && !waiting.request.Is(Kind::kListenAt)) {
    waiting_.push_back(std::move(waiting));
  } else {
    Mux::Answer(*waiting.channel, begun ? "" : begun.error().message);
  }
}

Result<> Places::Begin(Waiting& waiting) {
  const std::string place = PlaceOf(waiting.request, waiting.tried_both);
  if (waiting.request.Is(Kind::kConnectTo)) {
    Result<Fd> socket = SocketAt(place, connect);
    if (!socket && !std::exchange(waiting.tried_both, true))
      socket = SocketAt(PlaceOf(waiting.request, true), connect);
    DSEC_LET(waiting.socket, std::move(socket));
    return {};
  }
  if (!listeners_.contains(place)) {
    DSEC_LET(Fd listener, SocketAt(place, bind));
    DSEC_TRY(Sys(listen(listener.Get(), SOMAXCONN), "listen"));
    listeners_[place] = std::move(listener);
  }
  waiting.listener = &listeners_[place];
  return {};
}

void Places::Conclude(Waiting& waiting) {
  int error = 0;
  socklen_t size = sizeof error;
  if (waiting.listener != nullptr) {
    waiting.socket.Reset(
        accept4(waiting.listener->Get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!waiting.socket) return;
  } else if (getsockopt(waiting.socket.Get(), SOL_SOCKET, SO_ERROR, &error, &size) == 0 &&
             error != 0 && !std::exchange(waiting.tried_both, true) && Begin(waiting)) {
    return;
  }
  Mux::Answer(*waiting.channel, error == 0 ? "" : std::strerror(error));
  if (error == 0) bridges_.emplace_back(std::move(waiting.socket), waiting.channel);
  waiting.channel.reset();
}

void Places::Advance(guest::Poller& poller) {
  waiting_.remove_if([](const Waiting& one) { return !one.channel || one.channel->PeerClosed(); });
  for (Waiting& one : waiting_) {
    const bool accepting = one.listener != nullptr;
    poller.Watch(accepting ? *one.listener : one.socket, accepting ? POLLIN : POLLOUT,
                 [this, &one] { Conclude(one); });
  }
  // One that is done watches nothing, so the poller holds no reference to it.
  for (Bridge& bridge : bridges_) bridge.Advance(poller);
  bridges_.remove_if([](const Bridge& bridge) { return bridge.Done(); });
}

}  // namespace dsec::machine
