#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "http/handler.h"
#include "http/parser.h"
#include "http/trace.h"

namespace dsec::http {

// One client's socket, and the exchange that is under way on it.
class Connection : public Exchange {
 public:
  // A body in either direction fails after `stall_timeout` seconds without progress.
  Connection(Loop& loop, Fd fd, double stall_timeout);

  // Before all else.
  Task<> AcceptTls(const Tls& tls, double timeout) { return channel_.AcceptTls(tls, timeout); }
  // Begins the next exchange. False if the client left, or sent no whole head in time.
  Task<bool> ReadHead(double timeout);
  // Ends an exchange whose handler succeeded.
  Task<> Finish();
  // Lets the response reach a client that is still sending. Nothing may follow.
  Task<> Linger(double seconds);
  // For this exchange: while others wait for what it holds, a client that lags is cut off.
  void YieldIf(std::function<bool()> others_wait) { others_wait_ = std::move(others_wait); }

  bool HasResponded() const { return responded_; }
  bool IsReusable() const { return reusable_; }
  // Tells the client, in the response, not to send another request.
  void CloseAfterResponse() { reusable_ = false; }

  const Request& Head() const override { return parser_.Head(); }
  Loop& GetLoop() override { return loop_; }
  bool ClientGone() const override;
  Task<> WhileConnected(Task<> work) override;
  Task<std::string> Read() override;
  Task<> Send(Response response) override;
  using Exchange::Stream;
  void Stream(Response head) override { stream_head_ = std::move(head); }
  Task<> Write(std::string_view bytes) override;
  Task<> Tunnel(std::string_view protocol, Channel& far, Pairs headers) override;
  void HangUp() override { responded_ = true; }

 private:
  Result<> ParseBuffered(std::string& body);
  Task<size_t> Receive(double timeout);
  Task<> Transmit(std::string_view bytes);
  // After each wait for the client, in which `moved` bytes of a body passed: whether to go on.
  Result<> BearWithClient(double since, size_t moved);
  Result<std::string> StreamHead();
  std::string HeadOf(const Response& response, std::string_view framing);
  bool TurnIsOver(size_t bytes);

  Loop& loop_;
  int fd_;
  Channel channel_;
  double stall_timeout_;
  RequestParser parser_;
  Trace trace_;
  std::string buffer_;
  size_t begin_ = 0;  // What is received and not yet parsed lies in [begin_, end_).
  size_t end_ = 0;
  size_t turn_bytes_ = 0;
  bool write_failed_ = false;

  std::function<bool()> others_wait_;
  double silence_ = 0;  // Seconds of waiting since the last byte.
  double lag_ = 0;      // Seconds behind the slowest pace.
  bool owes_continue_ = false;
  bool responded_ = false;
  bool reusable_ = true;
  std::optional<Response> stream_head_;
};

}  // namespace dsec::http
