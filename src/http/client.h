#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "http/channel.h"
#include "http/parser.h"

namespace dsec::http {

// Where a client's connections go.
struct Origin {
  std::string address;             // HOST:PORT.
  std::shared_ptr<const Tls> tls;  // Null for none.
  std::string name;                // As for Tls::Begin.
};

// Each `period` of silence, `check` says whether to go on waiting. Without one, the first fails.
struct Patience {
  double period = kForever;
  std::function<Result<>()> check;
};

// One connection to a server, and the request that is under way on it.
class Trip {
 public:
  Trip(std::shared_ptr<const Origin> origin, Socket socket)
      : origin_(std::move(origin)), channel_(std::move(socket)) {}

  // The start of a request's head, to which lines may be added.
  std::string Begin(std::string_view method, std::string_view target);
  Task<> Send(std::string_view bytes, const Patience& patience);
  Task<> ReadHead(const Patience& patience);
  const ResponseHead& Head() const { return parser_.Head(); }
  // The next piece of the body; empty at its end. A body that breaks off fails.
  Task<std::string> Read(const Patience& patience);
  Task<std::string> ReadAll(const Patience& patience);
  // Ends `head`, sends it with `body`, and returns the response's body.
  Task<std::string> Fetch(std::string head, std::string_view body, const Patience& patience);

  // While a request is being sent: the server has hung up, or answered with no success. Never
  // waits.
  Task<bool> HasRefused();
  bool HasEnded() const { return parser_.IsDone(); }
  // The server has answered or hung up.
  bool HasInput() const { return channel_.HasInput(); }
  // The request was cut short, so that the connection takes no other.
  void Spoil() { spoilt_ = true; }
  // After a 101.
  Channel& Upgraded();

 private:
  friend class Client;
  // Parses what has arrived, or else waits for more.
  Task<> Advance(std::string& body, const Patience& patience);
  // The same before the head is whole. It passes over interim responses.
  Task<> AdvanceHead(const Patience& patience);

  std::shared_ptr<const Origin> origin_;
  Channel channel_;
  int interim_ = 0;
  ResponseParser parser_;
  std::string received_;
  bool spoilt_ = false;
  double idle_since_ = 0;
};

// The connections to one server.
class Client {
 public:
  // Keeps the connection for another request if its response was read to the end.
  using Loan = std::unique_ptr<Trip, std::function<void(Trip*)>>;

  Client(Loop& loop, Origin origin)
      : loop_(loop), origin_(std::make_shared<Origin>(std::move(origin))) {}

  // If this fails, the server has been sent no request.
  Task<Loan> Connect(double seconds);
  // Closes the connections that have been idle for `seconds`, and soon all but `most`.
  void Trim(size_t most, double seconds);
  const std::string& Address() const { return origin_->address; }

 private:
  using Idle = std::vector<std::unique_ptr<Trip>>;  // Oldest first.

  Loop& loop_;
  std::shared_ptr<const Origin> origin_;
  std::shared_ptr<Idle> idle_ = std::make_shared<Idle>();
};

}  // namespace dsec::http
