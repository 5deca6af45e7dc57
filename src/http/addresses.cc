#include "http/addresses.h"

#include <fmt/format.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>

#include "base/fd.h"
#include "base/text.h"

namespace dsec::http {

std::string HostOf(const std::string& address) {
  const std::string host = address.substr(0, address.rfind(':'));
  return host.starts_with('[') && host.ends_with(']') ? host.substr(1, host.size() - 2) : host;
}

Result<Addresses> Resolve(const std::string& address, int flags) {
  const size_t colon = address.rfind(':');
  const std::string port = colon == std::string::npos ? "" : address.substr(colon + 1);
  const int64_t number = ParseInt(port).value_or(-1);
  if (colon == 0 || number < 0 || number > 65535) {
    return Fail(Code::kInvalidArgument, "expected HOST:PORT, such as 127.0.0.1:7437");
  }
  const addrinfo hints{.ai_flags = AI_NUMERICSERV | flags, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int status = getaddrinfo(HostOf(address).c_str(), port.c_str(), &hints, &found);
  if (status != 0) return Fail(Code::kInvalidArgument, gai_strerror(status));
  return Addresses(found, freeaddrinfo);
}

Result<std::string> LocalAddress(int fd) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  DSEC_TRY(Sys(getsockname(fd, address, &size), "read the socket's address"));
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  const int status = getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
                                 NI_NUMERICHOST | NI_NUMERICSERV);
  if (status != 0) return Fail(Code::kInternal, gai_strerror(status));
  if (storage.ss_family == AF_INET6) return fmt::format("[{}]:{}", host.data(), port.data());
  return fmt::format("{}:{}", host.data(), port.data());
}

Result<std::string> SourceFor(const std::string& address) {
  DSEC_LET(const Addresses far, Resolve(address));
  DSEC_LET(const Fd fd,
           SysFd(socket(far->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0), "make a socket"));
  DSEC_TRY(Sys(connect(fd.Get(), far->ai_addr, far->ai_addrlen), "find a route to", address));
  DSEC_LET(const std::string near, LocalAddress(fd.Get()));
  return near.substr(0, near.rfind(':'));
}

Result<> SetOption(int fd, int level, int option, int value) {
  return Sys(setsockopt(fd, level, option, &value, sizeof value), "set a socket option");
}

// Probes keep a NAT from forgetting a long, silent request.
Result<> TuneForRequests(int fd) {
  DSEC_TRY(SetOption(fd, IPPROTO_TCP, TCP_NODELAY, 1));
  DSEC_TRY(SetOption(fd, SOL_SOCKET, SO_KEEPALIVE, 1));
  return SetOption(fd, IPPROTO_TCP, TCP_KEEPIDLE, 60);
}

}  // namespace dsec::http
