#include "http/client.h"

#include <fmt/format.h>

#include "base/clock.h"
#include "base/sockets.h"
#include "http/addresses.h"

namespace dsec::http {
namespace {

constexpr size_t kSmallRead = 2 << 10;
constexpr size_t kLargeRead = 64 << 10;

Result<> BearWith(const Error& error, const Patience& patience) {
  return error.system_error == ETIMEDOUT && patience.check ? patience.check() : Fail(error);
}

Task<Addresses> LookUp(std::string address) {
  if (Result<Addresses> numeric = Resolve(address, AI_NUMERICHOST)) co_return numeric;
  static Workers resolvers(4);
  const auto resolve = [&] { return Resolve(address); };
  co_return co_await resolvers.Run(resolve);
}

Task<Socket> DialOne(Loop& loop, const addrinfo& address, double seconds) {
  DSEC_CO_LET(Fd fd, SocketIn(-1, address.ai_family, SOCK_STREAM));
  DSEC_CO_TRY(TuneForRequests(fd.Get()));
  Socket socket(loop, std::move(fd));
  DSEC_CO_TRY(co_await Connect(socket, address.ai_addr, address.ai_addrlen, seconds));
  co_return socket;
}

Task<Socket> Dial(Loop& loop, std::string address, double seconds) {
  DSEC_CO_LET(const Addresses addresses, co_await LookUp(std::move(address)));
  for (const addrinfo* next = addresses.get();; next = next->ai_next) {
    Result<Socket> socket = co_await DialOne(loop, *next, seconds);
    if (socket || next->ai_next == nullptr) co_return socket;
  }
}

}  // namespace

std::string Trip::Begin(std::string_view method, std::string_view target) {
  parser_.Reset();
  interim_ = 0;
  if (method == "HEAD") parser_.ExpectNoBody();
  std::string head;
  head.reserve(1024);
  fmt::format_to(std::back_inserter(head), "{} {} HTTP/1.1\r\nHost: {}\r\n", method, target,
                 origin_->address);
  return head;
}

Task<> Trip::Send(std::string_view bytes, const Patience& patience) {
  while (!bytes.empty()) {
    const Result<> sent = co_await channel_.Write(bytes, patience.period);
    if (!sent) DSEC_CO_TRY(BearWith(sent.error(), patience));
  }
  co_return Ok();
}

Task<> Trip::Advance(std::string& body, const Patience& patience) {
  DSEC_CO_LET(const size_t used, parser_.Feed(received_, body));
  received_.erase(0, used);
  if (used > 0) co_return Ok();
  const size_t kept = received_.size();
  received_.resize(kept + (parser_.HasHead() ? kLargeRead : kSmallRead));
  const Result<size_t> count =
      co_await channel_.Read(std::span(received_).subspan(kept), patience.period);
  received_.resize(kept + count.value_or(0));
  // If this process was held up, the time can run out with the answer waiting.
  if (!count && count.error().system_error == ETIMEDOUT && IsReadable(channel_.Descriptor()))
    co_return Ok();
  if (!count) co_return BearWith(count.error(), patience);
  co_return *count == 0 ? parser_.FeedEnd() : Ok();
}

Task<> Trip::AdvanceHead(const Patience& patience) {
  constexpr int kMostInterim = 16;
  std::string no_body;
  DSEC_CO_TRY(co_await Advance(no_body, patience));
  if (!parser_.HasHead() || Head().status >= 200 || Head().status == 101) co_return Ok();
  if (++interim_ > kMostInterim)
    co_return Fail(Code::kUnavailable, "it sends only interim responses");
  parser_.Reset();
  co_return Ok();
}

Task<> Trip::ReadHead(const Patience& patience) {
  while (!parser_.HasHead()) DSEC_CO_TRY(co_await AdvanceHead(patience));
  co_return Ok();
}

Task<bool> Trip::HasRefused() {
  const Patience none{0};
  while (!parser_.HasHead() && (HasInput() || !received_.empty())) {
    const Result<> advanced = co_await AdvanceHead(none);
    if (!advanced) co_return advanced.error().system_error != ETIMEDOUT;
  }
  co_return parser_.HasHead() && Head().status >= 300;
}

Task<std::string> Trip::Read(const Patience& patience) {
  std::string piece;
  while (piece.empty() && !parser_.IsDone()) DSEC_CO_TRY(co_await Advance(piece, patience));
  co_return piece;
}

Task<std::string> Trip::ReadAll(const Patience& patience) {
  std::string body;
  while (!parser_.IsDone()) DSEC_CO_TRY(co_await Advance(body, patience));
  co_return body;
}

Task<std::string> Trip::Fetch(std::string head, std::string_view body, const Patience& patience) {
  fmt::format_to(std::back_inserter(head), "Content-Length: {}\r\n\r\n{}", body.size(), body);
  DSEC_CO_TRY(co_await Send(head, patience));
  co_return co_await ReadAll(patience);
}

Channel& Trip::Upgraded() {
  spoilt_ = true;
  channel_.Unread(std::exchange(received_, {}));
  return channel_;
}

Task<Client::Loan> Client::Connect(double seconds) {
  const auto give_back = [idle = idle_](Trip* lent) {
    std::unique_ptr<Trip> trip(lent);
    // An orderly close would queue behind input that the server is not reading.
    if (!trip->parser_.IsDone()) Reset(trip->channel_.Raw());
    if (!trip->parser_.IsDone() || !trip->parser_.WantsKeepAlive() || trip->spoilt_) return;
    if (trip->received_.capacity() > 2 * kSmallRead) trip->received_.shrink_to_fit();
    trip->idle_since_ = SteadyTime();
    idle->push_back(std::move(trip));
  };
  while (!idle_->empty()) {
    std::unique_ptr<Trip> trip = std::move(idle_->back());
    idle_->pop_back();
    if (!trip->HasInput()) co_return Loan(trip.release(), give_back);
  }
  // This may be replaced while it waits.
  const std::shared_ptr<const Origin> origin = origin_;
  DSEC_CO_LET(Socket socket, co_await Dial(loop_, origin->address, seconds));
  auto trip = std::make_unique<Trip>(origin, std::move(socket));
  if (origin->tls) {
    DSEC_CO_TRY(co_await trip->channel_.ConnectTls(*origin->tls, origin->name, seconds));
  }
  co_return Loan(trip.release(), give_back);
}

void Client::Trim(size_t most, double seconds) {
  // A burst would otherwise pay for the same handshakes again and again.
  constexpr double kGrace = 5;
  const double now = SteadyTime();
  auto kept = idle_->begin();
  while (kept != idle_->end() &&
         now - (*kept)->idle_since_ >
             (std::cmp_greater(idle_->end() - kept, most) ? kGrace : seconds)) {
    ++kept;
  }
  idle_->erase(idle_->begin(), kept);
}

}  // namespace dsec::http
