#pragma once

#include <string>
#include <string_view>

#include "base/loop.h"
#include "http/channel.h"
#include "http/message.h"

namespace dsec::http {

// One request and the way to answer it: either Send, or Stream and then any number of Writes.
// A client that goes away or stalls makes these fail with a caller's fault.
class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual const Request& Head() const = 0;
  virtual Loop& GetLoop() = 0;

  // The client has closed the connection, or at least its own half of it.
  virtual bool ClientGone() const = 0;
  // For work that can wait without end and that nobody else needs: abandons it, as RunWhile does,
  // soon after the client has gone.
  virtual Task<> WhileConnected(Task<> work) = 0;

  // The next piece of the request's body; empty at its end. A body that breaks off fails.
  virtual Task<std::string> Read() = 0;

  virtual Task<> Send(Response response) = 0;

  // Begins a response of unknown length. Nothing is sent before the first Write, so until then a
  // failure still becomes an ordinary error response. The content's type must last until then.
  virtual void Stream(Response head) = 0;
  void Stream(std::string_view content_type) { Stream(Response{.content_type = content_type}); }
  // With no bytes, it only makes sure that the head has been sent.
  virtual Task<> Write(std::string_view bytes) = 0;

  // Answers 101, and passes bytes between the client and `far` until both have ended. Fails unless
  // the client asked for `protocol`, and has sent nothing since.
  virtual Task<> Tunnel(std::string_view protocol, Channel& far, Pairs headers) = 0;
  // The handler's failure then closes the connection without a word, as a crash would.
  virtual void HangUp() = 0;
};

// An API dialect.
class Handler {
 public:
  virtual ~Handler() = default;

  // Success ends a streamed response. A failure is answered with Refuse if nothing has been sent;
  // otherwise the response is cut off without its last chunk.
  virtual Task<> Handle(Exchange& exchange) = 0;

  // Also words the server's own refusals. After bad syntax `request` may hold only its id.
  virtual Response Refuse(const Request& request, const Error& error) = 0;

  // Whether the request skips the queue. It must then be quick and need no descriptor.
  virtual bool IsUrgent(const Request& request) const = 0;
  // Whether the request is short, and ends others that may be holding every turn. These have turns
  // of their own.
  virtual bool Relieves(const Request& /*request*/) const { return false; }
};

}  // namespace dsec::http
