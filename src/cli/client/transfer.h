#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/result.h"
#include "cli/client/servers.h"

// Blocking HTTP over libcurl. A connection that fails is kUnavailable; system_error is then
// ECONNREFUSED if nothing was sent. A cancelled request fails with ECANCELED.
namespace dsec::cli {

struct Request {
  std::string method;
  std::string path;  // Escaped, with its query.
  std::string body;
  std::string content_type = "application/json";
  // A streamed body instead: gives the next piece, and nothing at the end.
  std::function<Result<std::string>()> stream;
  int cancel_fd = -1;  // The request is given up once this is readable.
  bool once = false;   // Call does not repeat it if it may have been carried out.
  int timeout = 0;     // Seconds, or 0 for none.
};

// The response to one request. Destroy it before its Transport.
class Response {
 public:
  virtual ~Response() = default;
  virtual int Status() const = 0;
  // The next piece of the body, and nothing at its end. A body that breaks off fails.
  virtual Result<std::string> Read() = 0;

  std::string* failed_request = nullptr;  // As ClientOptions has it.
};

// Keeps connections open between requests. For one thread at a time.
class Transport {
 public:
  explicit Transport(Servers servers);

  // Returns once the response's head has arrived. It goes round the servers that take no
  // connection.
  Result<std::unique_ptr<Response>> Send(const Request& request);
  // The server of the latest request could not serve it, so the next goes to another.
  void Blame() const { servers_.Leave(latest_); }
  const Servers& Known() const { return servers_; }

 private:
  Servers servers_;
  size_t latest_ = 0;
  std::unique_ptr<void, void (*)(void*)> multi_;
};

// How long one of several gateways may be silent before it is probed.
inline constexpr int kSilenceSeconds = 2;

// Tells a silent command from a gateway that is stalled, whose kernel still answers TCP's probes.
// Fails like a broken connection.
Result<> Probe(Endpoint endpoint, int cancel_fd);

}  // namespace dsec::cli
