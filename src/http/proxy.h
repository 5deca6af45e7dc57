#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "http/client.h"
#include "http/handler.h"

namespace dsec::http {

// The next step of a request.
struct Hop {
  Trip& trip;
  std::string head;                   // From Trip::Begin, without the lines that frame a body.
  const std::string* body = nullptr;  // The whole, if it has been read already.
  Patience patience;                  // It also ends when the client leaves.
  // What the client is told of a failure of the other server's.
  std::function<Error(const Error&)> blame;
  std::function<void()> on_answer;  // May be empty, like the next.
  // Asked at the end of a streamed body, which a server's death can look like.
  std::function<Task<>()> confirm;
};

// Passes a client's request on and the response back, in flat memory, with upgrades. The other
// server need not be trusted: it sees no later request of that client's.
Task<> Forward(Exchange& exchange, Hop hop);

// Adds the request's headers as lines, but for those about its connection and those to `omit`.
void AddHeaders(std::string& head, const Request& request, bool (*omit)(std::string_view name));
std::string TargetOf(const Request& request);

}  // namespace dsec::http
