#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "http/handler.h"
#include "http/listener.h"

namespace dsec::http {

// Times are in seconds.
struct Options {
  std::string listen = "127.0.0.1:0";
  double idle_timeout = 600;    // Between requests; it never limits one that is being served.
  double stall_timeout = 600;   // For a client that stops sending or reading a body.
  int64_t max_requests = 4096;  // Served at once; at most a quarter of the process's descriptors.
  int64_t max_queued = 4096;
  double queue_timeout = 60;
};

// An HTTP/1.1 server. Past `max_requests` it queues, and past the queue it refuses as overloaded.
class Server {
 public:
  static Result<Server> Listen(Loop& loop, const Options& options);

  // HOST:PORT, with the port that was picked if 0 was asked for.
  const std::string& Address() const { return listener_->Address(); }

  // Returns only on failure. This and `handler` must last for as long as the loop runs.
  // With `tls` it takes that and plain HTTP on the one port, and tells the handler which came.
  Task<> Serve(Handler& handler, std::shared_ptr<const Tls> tls = nullptr);

 private:
  class Clients;
  Server(std::unique_ptr<Listener> listener, std::shared_ptr<Clients> clients)
      : listener_(std::move(listener)), clients_(std::move(clients)) {}

  std::unique_ptr<Listener> listener_;
  std::shared_ptr<Clients> clients_;  // Shared with Tasks, which the loop may destroy after this.
};

}  // namespace dsec::http
