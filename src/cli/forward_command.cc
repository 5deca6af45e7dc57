#include <fmt/core.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <array>
#include <future>
#include <list>
#include <memory>

#include "base/fd.h"
#include "base/text.h"
#include "cli/client/tunnel.h"
#include "cli/commands.h"
#include "cli/connect.h"
#include "cli/display/messages.h"
#include "cli/process/signals.h"

namespace dsec::cli {
namespace {

struct ForwardArguments {
  std::string id;
  std::string ports;
};

struct PortPair {
  int local = 0;
  int inside = 0;
};

Result<PortPair> ParsePorts(const std::string& text) {
  const std::vector<std::string_view> parts = Split(text, ':');
  const int64_t local = ParseInt(parts.front()).value_or(-1);
  const int64_t inside = ParseInt(parts.back()).value_or(-1);
  if (parts.size() > 2 || local < 0 || inside < 1 || std::max(local, inside) > UINT16_MAX) {
    return Fail(Code::kInvalidArgument,
                "give PORT or LOCAL:PORT, with numbers up to 65535, not '" + text + "'");
  }
  return PortPair{static_cast<int>(local), static_cast<int>(inside)};
}

// Prints the address, since the kernel may have chosen the port.
Result<Fd> ListenOnLoopback(int port) {
  DSEC_LET(Fd listener,
           SysFd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "socket"));
  const int on = 1;
  setsockopt(listener.Get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  setsockopt(listener.Get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);  // Connections inherit it.
  sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  const std::string name = fmt::format("127.0.0.1:{}", port);
  DSEC_TRY(Sys(bind(listener.Get(), generic, size), "listen on", name));
  DSEC_TRY(Sys(listen(listener.Get(), SOMAXCONN), "listen on", name));
  DSEC_TRY(Sys(getsockname(listener.Get(), generic, &size), "listen on", name));
  DSEC_TRY(Print(fmt::format("127.0.0.1:{}\n", ntohs(address.sin_port))));
  return listener;
}

// Fails only if no later connection can succeed.
Result<> ForwardOne(const Servers& servers, const std::string& path, Fd local, int cancel_fd) {
  Result<Tunnel> tunnel = Tunnel::Open(servers, path, cancel_fd);
  Result<> relayed = tunnel ? tunnel->Relay(local.Get()) : Fail(tunnel.error());
  if (relayed) return {};
  // A reset, so that the local program cannot take a cut stream for a whole one.
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  setsockopt(local.Get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
  const Error& error = relayed.error();
  if (Describe(error.code).fault == Fault::kCaller || error.code == Code::kSandboxLost) {
    Interrupt(0);
    return relayed;
  }
  if (error.system_error != ECANCELED) Tell(error.message);
  return {};
}

Result<> ForwardPort(Client& client, const ForwardArguments& given) {
  DSEC_LET(const PortPair ports, ParsePorts(given.ports));
  DSEC_LET(std::string path, SandboxPath(given.id));
  DSEC_LET(const Json sandbox, client.Call("GET", path));
  if (!Member(sandbox, "ended_at").is_null()) {
    return Fail(Code::kSandboxStopped, "the sandbox is " + TextOf(sandbox, "state"));
  }
  path += fmt::format("/ports/{}", ports.inside);
  DSEC_LET(const Fd listener, ListenOnLoopback(ports.local));

  const int cancel_fd = client.Options().cancel_fd;
  std::list<std::future<Result<>>> connections;
  Result<> outcome = Fail(Code::kInternal, "interrupted");
  const auto reap = [&outcome](std::future<Result<>>& connection) {
    if (Result<> ended = connection.get(); !ended) outcome = std::move(ended);
  };
  std::array fds = {pollfd{.fd = cancel_fd, .events = POLLIN},
                    pollfd{.fd = listener.Get(), .events = POLLIN}};
  while (TEMP_FAILURE_RETRY(poll(fds.data(), fds.size(), -1)) > 0 && fds[0].revents == 0) {
    connections.remove_if([&](std::future<Result<>>& connection) {
      const bool over = connection.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
      if (over) reap(connection);
      return over;
    });
    Fd local(accept4(listener.Get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!local) {
      poll(fds.data(), 1, 50);  // Descriptors may have run short.
      continue;
    }
    connections.push_back(std::async(std::launch::async, ForwardOne, client.Known(), path,
                                     std::move(local), cancel_fd));
  }
  for (auto& connection : connections) reap(connection);
  return outcome;
}

}  // namespace

Subcommand ForwardCommand() {
  auto given = std::make_shared<ForwardArguments>();
  const auto forward = [given](Client& client) { return ForwardPort(client, *given); };
  return {
      .name = "forward",
      .summary = "Lead a port of this machine's loopback to a port in a sandbox",
      .details = R"(Prints the local address, and runs until Ctrl-C. Every user of this machine can
connect to it. A local port of 0 takes a free one.

Examples:
  dsec forward "$id" 8000
  dsec forward "$id" 0:80)",
      .options = {{"ID", "", "The sandbox", &given->id},
                  {"PORTS", "", "PORT, or LOCAL:PORT", &given->ports}},
      .run = [forward] { return UntilInterrupted(forward); }};
}

}  // namespace dsec::cli
