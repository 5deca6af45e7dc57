#include "egress/dialer.h"

#include <fmt/core.h>
#include <ifaddrs.h>
#include <netdb.h>

#include <algorithm>

#include "base/clock.h"
#include "base/sockets.h"

namespace dsec::egress {
namespace {

Failure OurFault(std::string_view what, const Error& error) {
  return Fail(what, {Code::kNetworkUnavailable, error.message});
}

Failure Cancelled() { return Fail(Code::kPermissionDenied, "the rules changed"); }

Result<std::vector<Endpoint>> LookUp(const Target& target) {
  const addrinfo wanted{.ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  const int status = getaddrinfo(target.name.c_str(), nullptr, &wanted, &list);
  if (status != 0) {
    const bool outage = status == EAI_AGAIN || status == EAI_SYSTEM || status == EAI_MEMORY;
    return Fail(outage ? Code::kUnavailable : Code::kNotFound,
                fmt::format("look up {}: {}", target.name, gai_strerror(status)));
  }
  std::vector<Endpoint> endpoints;
  for (const addrinfo* entry = list; entry != nullptr; entry = entry->ai_next) {
    if (const auto address = Address::Of(entry->ai_addr))
      endpoints.push_back({*address, target.port});
  }
  freeaddrinfo(list);
  return endpoints;
}

// A byte at a time, since what follows the head is the host's.
Task<std::string> ReadProxyHead(Socket& socket, double seconds) {
  constexpr size_t kLongest = 16 << 10;
  std::string head;
  while (!head.ends_with("\r\n\r\n")) {
    char next = 0;
    DSEC_CO_LET(const size_t count, co_await socket.Read(std::span(&next, 1), seconds));
    if (count == 0 || head.size() > kLongest)
      co_return Fail(Code::kNotReady, "the proxy gave no answer");
    head += next;
  }
  co_return head;
}

}  // namespace

void Dialer::Attempt::Cancel() {
  cancelled = true;
  if (pending != nullptr) Reset(*pending);
}

Result<> Dialer::Admit(const Endpoint& endpoint, bool by_service, const Charter& charter) {
  if (SteadyTime() - own_read_at_ > 1) {
    ifaddrs* list = nullptr;
    const Result<> listed = Sys(getifaddrs(&list), "list");
    if (!listed) return OurFault("the node's addresses", listed.error());
    own_.clear();
    for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
      if (const auto address = Address::Of(entry->ifa_addr)) own_.push_back(*address);
    }
    freeifaddrs(list);
    own_read_at_ = SteadyTime();
  }
  const std::string_view objection = charter.Objection(endpoint, by_service, own_);
  return objection.empty() ? Ok() : Fail(Code::kPermissionDenied, std::string(objection));
}

Task<std::vector<Endpoint>> Dialer::Resolve(const Target& target, Attempt& attempt) {
  if (target.name.empty()) co_return std::vector<Endpoint>(1, {target.address, target.port});
  DSEC_CO_LET(const Gate::Pass place, co_await attempt.lookups.Enter(kForever));
  if (attempt.cancelled) co_return Cancelled();
  const auto look_up = [&] { return LookUp(target); };
  co_return co_await resolvers_.Run(look_up);
}

Task<Dialer::Line> Dialer::ConnectToAny(const std::vector<Endpoint>& endpoints, double seconds,
                                        Attempt& attempt) {
  const double deadline = SteadyTime() + seconds;
  Error failure{Code::kNotFound, "it has no address"};
  for (size_t i = 0; i < endpoints.size(); ++i) {
    if (attempt.cancelled) co_return Cancelled();
    sockaddr_storage address{};
    const socklen_t size = endpoints[i].Fill(address);
    Result<Fd> fd = SocketIn(-1, address.ss_family, SOCK_STREAM);
    if (!fd && fd.error().system_error == EAFNOSUPPORT) continue;
    if (!fd) co_return OurFault("the relay", fd.error());
    Socket socket(loop_, std::move(*fd));
    // An address that stays silent leaves time for the others.
    const double share = (deadline - SteadyTime()) / (i + 1 < endpoints.size() ? 4 : 1);
    attempt.pending = &socket;
    const Result<> connected =
        co_await Connect(socket, reinterpret_cast<const sockaddr*>(&address), size, share);
    attempt.pending = nullptr;
    if (connected) co_return Line{std::move(socket), endpoints[i]};
    failure = connected.error();
    if (failure.system_error == EADDRNOTAVAIL && endpoints[i].address.IsFour()) {
      co_return OurFault("the node is out of ports", failure);
    }
  }
  co_return Fail(failure);
}

Task<Dialer::Line> Dialer::Tunnel(const Target& target, const Proxy& proxy, double seconds,
                                  Attempt& attempt) {
  const Result<std::vector<Endpoint>> endpoints = co_await Resolve(proxy.target, attempt);
  if (!endpoints) co_return OurFault("the proxy", endpoints.error());
  Result<Line> line = co_await ConnectToAny(*endpoints, seconds, attempt);
  if (!line) co_return OurFault("the proxy", line.error());
  line->reached.reset();
  const std::string request = fmt::format(
      "CONNECT {0} HTTP/1.1\r\nHost: {0}\r\n{1}\r\n", target.Text(),
      proxy.credentials.empty() ? "" : "Proxy-Authorization: Basic " + proxy.credentials + "\r\n");
  DSEC_CO_TRY(co_await line->socket.Write(request, seconds));
  attempt.pending = &line->socket;
  const Result<std::string> answer = co_await ReadProxyHead(line->socket, seconds);
  attempt.pending = nullptr;
  DSEC_CO_LET(const std::string head, answer);
  const std::string status = head.substr(head.find(' ') + 1, 3);
  if (status.starts_with('2')) co_return line;
  // Any other status may be about the host that the sandbox chose.
  co_return Fail(status == "407" ? Code::kNetworkUnavailable : Code::kNotReady,
                 "the proxy answered " + status);
}

Task<Dialer::Line> Dialer::Dial(Target target, Policy::Permit permit,
                                std::shared_ptr<const Charter> charter, Attempt& attempt) {
  if (permit.instead) target = *permit.instead;
  const bool proxied = charter->proxy && !permit.instead;
  Result<std::vector<Endpoint>> found = co_await Resolve(target, attempt);
  // A server that restarts is no fault: the worker's client rides that out, like any other.
  if (found && permit.to_api) {
    co_return co_await ConnectToAny(*found, charter->connect_timeout, attempt);
  }
  // Only what the sandbox could not choose is blamed on the platform, or it could fault at will.
  // A node behind a proxy may know no public name.
  if (!found && !proxied) {
    const bool ours = permit.by_service || found.error().code == Code::kUnavailable;
    if (!ours || !permit.one_host) co_return Fail(found.error());
    co_return OurFault(permit.by_service ? "the service" : "the node's resolver", found.error());
  }

  std::vector<Endpoint> admitted;
  Result<> objection;
  for (const Endpoint& endpoint : found.value_or(std::vector<Endpoint>())) {
    const Result<> allowed = Admit(endpoint, permit.by_service, *charter);
    if (allowed) {
      admitted.push_back(endpoint);
    } else {
      objection = allowed;
    }
  }
  // The proxy chooses among the addresses itself.
  if (admitted.empty() || proxied) DSEC_CO_TRY(objection);
  const bool outside =
      std::ranges::all_of(admitted, [](const Endpoint& each) { return IsPublic(each.address); });
  if (charter->proxy && proxied && outside) {
    co_return co_await Tunnel(target, *charter->proxy, charter->connect_timeout, attempt);
  }
  Result<Line> line = co_await ConnectToAny(admitted, charter->connect_timeout, attempt);
  if (!line && permit.by_service && permit.one_host && permit.one_port)
    co_return OurFault("the service", line.error());
  co_return line;
}

}  // namespace dsec::egress
