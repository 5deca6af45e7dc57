#include "http/connection.h"

#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstring>

#include "base/abandon.h"
#include "base/clock.h"
#include "base/sockets.h"
#include "base/text.h"

namespace dsec::http {
namespace {

constexpr size_t kSmallBuffer = 4 << 10;
constexpr size_t kLargeBuffer = 256 << 10;
static_assert(kLargeBuffer > kMaxHeadBytes, "the parser must refuse before the buffer is full");

// A socket that is always ready never suspends its Task, so it gives way after this much traffic.
constexpr size_t kTurnBytes = 1 << 20;
constexpr size_t kBytesPerCall = 4 << 10;

constexpr size_t kWorthNoCopy = 32 << 10;

constexpr double kLingerSilence = 10;
constexpr double kHangUpCheck = 1;

// Silence alone would let a client keep its turn for ever, by a byte now and then.
constexpr int kSlowestPace = 16 << 10;  // Bytes a second.
constexpr double kLongestLag = 10;
constexpr double kLagCheck = 1;

std::string RequestId(std::string_view offered) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.' || c == ':';
  };
  if (!offered.empty() && offered.size() <= 128 && std::ranges::all_of(offered, plain)) {
    return std::string(offered);
  }
  static const std::string kPrefix = RandomHex(4);
  static uint64_t count = 0;
  return fmt::format("{}-{:x}", kPrefix, ++count);
}

// Takes what one call could send off `parts`, and returns its size. A failure shows in the next.
size_t SendAtOnce(int socket, std::array<std::string_view, 3>& parts) {
  std::array<iovec, 3> pieces{};
  std::ranges::transform(parts, pieces.begin(), [](std::string_view part) {
    return iovec{const_cast<char*>(part.data()), part.size()};
  });
  const msghdr header{.msg_iov = pieces.data(), .msg_iovlen = pieces.size()};
  const size_t sent = std::max<ssize_t>(sendmsg(socket, &header, MSG_DONTWAIT | MSG_NOSIGNAL), 0);
  for (size_t left = sent; std::string_view & part : parts) {
    const size_t count = std::min(left, part.size());
    part.remove_prefix(count);
    left -= count;
  }
  return sent;
}

}  // namespace

Connection::Connection(Loop& loop, Fd fd, double stall_timeout)
    : loop_(loop),
      fd_(fd.Get()),
      channel_(Socket(loop, std::move(fd))),
      stall_timeout_(stall_timeout),
      buffer_(kSmallBuffer, '\0') {}

Task<bool> Connection::ReadHead(double timeout) {
  parser_.Reset();
  responded_ = false;
  stream_head_.reset();
  others_wait_ = nullptr;
  silence_ = lag_ = 0;
  if (begin_ == end_ && buffer_.size() > kSmallBuffer) {
    std::string(kSmallBuffer, '\0').swap(buffer_);
    begin_ = end_ = 0;
  }
  const double deadline = SteadyTime() + timeout;
  std::string no_body;
  Result<> parsed = ParseBuffered(no_body);
  while (parsed && !parser_.HasHead()) {
    const Result<size_t> count = co_await Receive(deadline - SteadyTime());
    if (!count || *count == 0) co_return false;
    parsed = ParseBuffered(no_body);
  }
  Request& request = parser_.Head();
  request.id = RequestId(request.Header("X-Request-Id"));
  request.security = channel_.GetSecurity();
  trace_ = Trace();
  request.trace = &trace_;
  reusable_ = parsed && parser_.WantsKeepAlive();
  DSEC_CO_TRY(parsed);
  owes_continue_ =
      parser_.IsHttp11() && EqualIgnoringCase(request.Header("Expect"), "100-continue");
  co_return true;
}

bool Connection::ClientGone() const {
  pollfd state{.fd = fd_, .events = POLLRDHUP};
  return poll(&state, 1, 0) > 0;
}

Task<> Connection::WhileConnected(Task<> work) {
  const auto connected = [this]() -> Result<> {
    if (!ClientGone()) return {};
    reusable_ = false;
    return Fail(Code::kInvalidArgument, "the client closed the connection before its answer");
  };
  return RunWhile(std::move(work), connected, kHangUpCheck);
}

Task<std::string> Connection::Read() {
  std::string piece;
  while (true) {
    piece.reserve(end_ - begin_);  // Or growing for a second chunk would copy the first again.
    DSEC_CO_TRY(ParseBuffered(piece));
    if (!piece.empty() || parser_.IsDone()) co_return piece;
    if (std::exchange(owes_continue_, false) && !responded_) {
      DSEC_CO_TRY(co_await Transmit("HTTP/1.1 100 Continue\r\n\r\n"));
    }
    const double since = SteadyTime();
    const Result<size_t> count = co_await Receive(std::min(stall_timeout_, kLagCheck));
    if (count ? *count == 0 : count.error().system_error != ETIMEDOUT) {
      co_return Fail(Code::kInvalidArgument,
                     fmt::format("the request's body broke off: {}",
                                 count ? "the client closed" : count.error().message));
    }
    if (const Result<> borne = BearWithClient(since, count.value_or(0)); !borne) {
      co_return Fail("the request's body broke off", borne.error());
    }
  }
}

Task<> Connection::Send(Response response) {
  // A body that nobody read need not cost the connection if all of it is here.
  std::string unread;
  if (reusable_ && !ParseBuffered(unread)) reusable_ = false;
  stream_head_.reset();
  NoteSent(Head(), response.body);
  std::string bytes =
      HeadOf(response, response.status == 204
                           ? ""
                           : fmt::format("Content-Length: {}\r\n",
                                         response.unsent_size.value_or(response.body.size())));
  if (Head().method == "HEAD") co_return co_await Transmit(bytes);
  if (response.body.size() > kLargeBuffer) {
    DSEC_CO_TRY(co_await Transmit(bytes));
    co_return co_await Transmit(response.body);
  }
  bytes += response.body;
  co_return co_await Transmit(bytes);
}

Task<> Connection::Write(std::string_view bytes) {
  DSEC_CO_LET(std::string frame, StreamHead());
  NoteSent(Head(), bytes);
  if (bytes.empty()) co_return co_await Transmit(frame);
  frame += fmt::format("{:x}\r\n", bytes.size());
  if (bytes.size() < kWorthNoCopy) co_return co_await Transmit(frame.append(bytes).append("\r\n"));
  std::array<std::string_view, 3> parts = {frame, bytes, "\r\n"};
  if (channel_.GetSecurity() == Security::kPlain && !write_failed_) {
    const size_t sent = SendAtOnce(fd_, parts);
    std::ignore = BearWithClient(SteadyTime(), sent);  // Only to count what it has taken.
    if (TurnIsOver(sent)) co_await Sleep(0);
  }
  for (const std::string_view part : parts) DSEC_CO_TRY(co_await Transmit(part));
  co_return Ok();
}

Task<> Connection::Tunnel(std::string_view protocol, Channel& far, Pairs headers) {
  if (protocol.empty() || !EqualIgnoringCase(Head().Header("Upgrade"), protocol) ||
      !parser_.IsDone() || begin_ != end_) {
    co_return Fail(
        Code::kInvalidArgument,
        fmt::format("send \"Upgrade: {}\", and nothing more before the answer", protocol));
  }
  responded_ = true;
  reusable_ = false;
  trace_.status = 101;
  std::string head = fmt::format(
      "HTTP/1.1 101 Switching Protocols\r\nX-Request-Id: {}\r\nConnection: Upgrade\r\n"
      "Upgrade: {}\r\n",
      Head().id, protocol);
  for (const auto& [name, value] : headers) head += fmt::format("{}: {}\r\n", name, value);
  head += "\r\n";
  DSEC_CO_TRY(co_await Transmit(head));
  co_return co_await CoupleChannels(loop_, channel_, far);
}

Task<> Connection::Finish() {
  if (stream_head_) {
    DSEC_CO_LET(std::string frame, StreamHead());
    frame += "0\r\n\r\n";
    co_return co_await Transmit(frame);
  }
  if (!responded_) co_return Fail(Code::kInternal, "the request got no response");
  co_return Ok();
}

// Closing a socket with input unread resets it, which can destroy a response in flight. And many
// clients read nothing until they have sent everything.
Task<> Connection::Linger(double seconds) {
  if (parser_.IsDone() && begin_ == end_) co_return Ok();
  channel_.EndOutput();
  const double deadline = SteadyTime() + seconds;
  while (SteadyTime() < deadline) {
    begin_ = end_;
    const Result<size_t> count = co_await Receive(kLingerSilence);
    if (!count || *count == 0) break;
  }
  co_return Ok();
}

Result<> Connection::ParseBuffered(std::string& body) {
  const Result<size_t> used =
      parser_.Feed(std::string_view(buffer_).substr(begin_, end_ - begin_), body);
  if (!used) {
    reusable_ = false;
    return Fail(used.error());
  }
  begin_ += *used;
  return {};
}

Task<size_t> Connection::Receive(double timeout) {
  if (end_ == buffer_.size()) buffer_.resize(std::min(buffer_.size() * 4, kLargeBuffer));
  std::memmove(buffer_.data(), buffer_.data() + begin_, end_ - begin_);
  end_ -= std::exchange(begin_, 0);
  DSEC_CO_LET(const size_t count,
              co_await channel_.Read(std::span(buffer_).subspan(end_), timeout));
  end_ += count;
  if (TurnIsOver(count)) co_await Sleep(0);
  co_return count;
}

Task<> Connection::Transmit(std::string_view bytes) {
  const size_t size = bytes.size();
  // A reader that has timed out once is not waited for again.
  while (!write_failed_ && !bytes.empty()) {
    const double since = SteadyTime();
    const size_t unsent = bytes.size();
    const Result<> sent = co_await channel_.Write(bytes, std::min(stall_timeout_, kLagCheck));
    const bool borne = BearWithClient(since, unsent - bytes.size()).has_value();
    write_failed_ = !sent && (sent.error().system_error != ETIMEDOUT || !borne);
  }
  if (write_failed_) {
    Reset(channel_.Raw());  // After a close the kernel would keep what is unsent.
    reusable_ = false;
    co_return Fail(Code::kInvalidArgument, "the client stopped reading the response");
  }
  if (TurnIsOver(size)) co_await Sleep(0);
  co_return Ok();
}

Result<> Connection::BearWithClient(double since, size_t moved) {
  const double waited = SteadyTime() - since;
  silence_ = moved > 0 ? 0 : silence_ + waited;
  // A wait that was longer than asked for is this process's doing.
  lag_ += std::min(waited, kLagCheck) - (static_cast<double>(moved) / kSlowestPace);
  lag_ = std::max(lag_, 0.0);
  if (silence_ >= stall_timeout_) {
    return Fail(Code::kInvalidArgument, fmt::format("nothing came for {} s", stall_timeout_));
  }
  if (lag_ < kLongestLag || !others_wait_ || !others_wait_()) return {};
  return Fail(Code::kOverloaded,
              fmt::format("it fell {} s behind {} KiB a second while others waited for its turn",
                          kLongestLag, kSlowestPace >> 10));
}

Result<std::string> Connection::StreamHead() {
  if (responded_) return std::string();
  if (!parser_.IsHttp11()) {
    return Fail(Code::kUnsupported,
                "a streamed response needs HTTP/1.1: in HTTP/1.0 a broken one would look whole");
  }
  return HeadOf(stream_head_.value_or(Response()), "Transfer-Encoding: chunked\r\n");
}

std::string Connection::HeadOf(const Response& response, std::string_view framing) {
  responded_ = true;
  trace_.status = response.status;
  reusable_ = reusable_ && parser_.IsDone();
  std::string head;
  head.reserve(256 + std::min(response.body.size(), kLargeBuffer));
  const auto out = std::back_inserter(head);
  fmt::format_to(out, "HTTP/1.1 {} {}\r\nX-Request-Id: {}\r\n{}", response.status,
                 ReasonPhrase(response.status), Head().id, framing);
  if (!response.content_type.empty()) {
    fmt::format_to(out, "Content-Type: {}\r\n", response.content_type);
  }
  for (const auto& [name, value] : response.headers) fmt::format_to(out, "{}: {}\r\n", name, value);
  head += reusable_ ? "\r\n" : "Connection: close\r\n\r\n";
  return head;
}

bool Connection::TurnIsOver(size_t bytes) {
  turn_bytes_ += bytes + kBytesPerCall;
  if (turn_bytes_ < kTurnBytes) return false;
  turn_bytes_ = 0;
  return true;
}

}  // namespace dsec::http
