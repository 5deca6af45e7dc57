#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "cli/client/fields.h"
#include "cli/client/transfer.h"

namespace dsec::cli {

struct ClientOptions {
  // Seconds for which a lost connection or a retryable error is retried. A server that has never
  // been reached is reported at once.
  double patience = 60;
  // Once this is readable, there are no more retries and a request in flight is given up.
  int cancel_fd = -1;
  // Instead, see a request in flight to its end, since its result has to be undone.
  bool finish_requests = false;
  int timeout = 0;                                // Of each request, in seconds; 0 for none.
  std::function<void(std::string_view)> on_wait;  // Told once when a retry takes long.
  // Receives the id of the latest request if the server failed it, and else is emptied. See
  // ErrorOf.
  std::string* failed_request = nullptr;
};

// The native API. For one thread at a time.
class Client {
 public:
  explicit Client(Servers servers, ClientOptions options = {})
      : transport_(std::move(servers)), options_(std::move(options)) {}

  // A client for another thread or other options, which knows whether the server was reached.
  Client Sibling(ClientOptions options) const;
  ClientOptions& Options() { return options_; }
  const Servers& Known() const { return transport_.Known(); }

  // Retried, so a body that does work must carry an op_id. An empty answer is null.
  Result<Json> Call(const std::string& method, const std::string& path, const Json& body = {});
  Result<Json> Call(const Request& request);
  // Deletes. What is gone after an attempt that may have been carried out counts as deleted.
  Result<> Remove(const std::string& path);

  // One attempt. An error response becomes its Error.
  Result<std::unique_ptr<Response>> Open(Request request);

  // Repeats `attempt` while its error is retryable and patience lasts, with the next server
  // after one that is unavailable.
  Result<> Retry(const std::function<Result<>()>& attempt);
  // Tells Retry that the attempt got somewhere, so that patience starts afresh.
  void NoteProgress() { progressed_ = true; }

 private:
  Error Explain(Error error) const;

  Transport transport_;
  ClientOptions options_;
  bool reached_ = false;
  bool progressed_ = false;
};

// On one line. Fails if a string is not UTF-8.
Result<std::string> RequestText(const Json& body);

Result<std::string> ReadAll(Response& response);

// The list `member` of every page of a listing, from the cursor `after` on. `path` has a query.
Result<boost::json::array> AllPages(Client& client, const std::string& path,
                                    std::string_view member, std::string after = "");

// Passes each line of a stream of events to `on_event`, and returns the one of type "result".
Result<Json> ReadEvents(Response& response, const std::function<Result<>(const Json&)>& on_event);

}  // namespace dsec::cli
