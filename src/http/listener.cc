#include "http/listener.h"

#include <fmt/format.h>
#include <sys/socket.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <climits>

#include "http/addresses.h"

namespace dsec::http {
namespace {

using Descriptor = boost::asio::posix::stream_descriptor;

Result<Fd> Bind(const addrinfo& address) {
  DSEC_LET(Fd fd, SysFd(socket(address.ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                        "make a socket"));
  DSEC_TRY(SetOption(fd.Get(), SOL_SOCKET, SO_REUSEADDR, 1));
  DSEC_TRY(TuneForRequests(fd.Get()));  // Accepted sockets inherit it.
  DSEC_TRY(Sys(bind(fd.Get(), address.ai_addr, address.ai_addrlen), "bind"));
  DSEC_TRY(Sys(listen(fd.Get(), INT_MAX), "listen"));  // Cut to net.core.somaxconn.
  return fd;
}

Result<Fd> BindFirst(const std::string& address) {
  DSEC_LET(const Addresses addresses, Resolve(address));
  for (const addrinfo* next = addresses.get();; next = next->ai_next) {
    Result<Fd> fd = Bind(*next);
    // A port in use must not send a second server to the name's other address.
    if (fd || next->ai_next == nullptr || fd.error().system_error == EADDRINUSE) return fd;
  }
}

class TcpListener : public Listener {
 public:
  TcpListener(Loop& loop, Fd fd, std::string address)
      : descriptor_(loop.Context(), fd.Release()), address_(std::move(address)) {}

  const std::string& Address() const override { return address_; }

  // Asio's acceptor is not used because its sockets stay open across exec.
  Task<Fd> Accept() override {
    while (true) {
      Fd fd(accept4(descriptor_.native_handle(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
      if (fd) co_return fd;
      if (errno == EBADF || errno == EINVAL) co_return SystemFailure("accept on", address_);
      if (errno == EAGAIN) {
        co_await descriptor_.async_wait(Descriptor::wait_read, boost::asio::use_awaitable);
      } else {
        co_await Sleep(0.01);  // A shortage, or one client's network error: both pass.
      }
    }
  }

 private:
  Descriptor descriptor_;
  std::string address_;
};

}  // namespace

Result<std::unique_ptr<Listener>> Listener::Open(Loop& loop, const std::string& address) {
  Result<Fd> fd = BindFirst(address);
  if (!fd) return Fail(fmt::format("cannot listen on \"{}\"", address), fd.error());
  DSEC_LET(std::string bound, LocalAddress(fd->Get()));
  return std::make_unique<TcpListener>(loop, std::move(*fd), std::move(bound));
}

}  // namespace dsec::http
