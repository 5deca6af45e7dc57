#pragma once

#include <cerrno>
#include <optional>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "base/error.h"
#include "http/message.h"

// Logs and counts requests and their errors.
namespace dsec::http {

// What the server and its handlers learn about one request.
struct Trace {
  // Both label metrics, and so are literals.
  std::string_view dialect = "none";
  std::string_view route = "unknown";
  bool path_is_public = false;  // It holds no key, and may be logged.
  std::string project;
  std::string sandbox;
  std::string node;              // That it was meant for.
  bool relayed = false;          // That node words the response.
  std::optional<Code> harmless;  // An error that is neither logged nor counted.

  double start = SteadyTime();
  int status = 0;
  std::string_view code = "ok";  // Of its last error.
  std::string tail;              // Of a relayed response.
};

// For a request that no Server has read, what is written there is dropped.
Trace& TraceOf(const Request& request);

// A cluster counts an error once. A gateway sends this header line with a request whose error it
// will raise as its own, and gives an error that a node has counted this `system_error`.
inline constexpr std::string_view kInquiryLine = "Dsec-Inquiry: true\r\n";
inline constexpr int kCountedByNode = EREMOTE;

// The server notes a handler's failure. This is for the errors that a handler words itself.
void NoteError(const Request& request, const Error& error);

// For the server: a piece of the response's body, and the request's end.
void NoteSent(const Request& request, std::string_view bytes);
void NoteEnd(const Request& request);

}  // namespace dsec::http
