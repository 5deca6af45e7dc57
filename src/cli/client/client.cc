#include "cli/client/client.h"

#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <boost/json/serialize.hpp>

#include "base/clock.h"

namespace dsec::cli {
namespace {

constexpr int kFirstDelayMs = 50;
constexpr int kLongestDelayMs = 1000;

Error Refusal(Response& response) {
  const Result<std::string> text = ReadAll(response);
  if (!text) return text.error();
  const Result<Json> body = ParseJson(*text);
  if (body && !TextOf(Member(*body, "error"), "code").empty()) {
    Error error = ErrorOf(*body, response.failed_request);
    if (error.code == Code::kUnauthenticated) error.message += "; check DSEC_API_KEY";
    return error;
  }
  // A proxy answers with these while the server behind it restarts.
  const bool gateway = response.Status() >= 502 && response.Status() <= 504;
  return {
      gateway ? Code::kUnavailable : Code::kInternal,
      fmt::format("HTTP status {} is not from a dsec server; check DSEC_URL", response.Status()),
      gateway ? ECONNRESET : 0};
}

}  // namespace

Client Client::Sibling(ClientOptions options) const {
  Client sibling(Known(), std::move(options));
  sibling.reached_ = reached_;
  return sibling;
}

Result<Json> Client::Call(const std::string& method, const std::string& path, const Json& body) {
  DSEC_LET(std::string text, RequestText(body));
  return Call({.method = method, .path = path, .body = std::move(text)});
}

Result<Json> Client::Call(const Request& request) {
  Json answer;
  const auto attempt = [&]() -> Result<> {
    DSEC_LET(const auto response, Open(request));
    DSEC_LET(const std::string text, ReadAll(*response));
    if (response->Status() == 204) return {};
    DSEC_LET(answer, ParseJson(text));
    return {};
  };
  DSEC_TRY(Retry([&]() -> Result<> {
    Result<> done = attempt();
    if (done || !request.once || done.error().system_error != ECONNRESET) return done;
    return Fail(Code::kInternal, done.error().message + "; it may have run, so it is not repeated");
  }));
  return answer;
}

Result<> Client::Remove(const std::string& path) {
  bool in_doubt = false;
  return Retry([&]() -> Result<> {
    const auto response = Open({.method = "DELETE", .path = path});
    if (response || (in_doubt && response.error().code == Code::kNotFound)) return {};
    in_doubt = in_doubt || response.error().system_error == ECONNRESET;
    return Fail(response.error());
  });
}

Result<std::unique_ptr<Response>> Client::Open(Request request) {
  if (!options_.finish_requests) request.cancel_fd = options_.cancel_fd;
  request.timeout = options_.timeout;
  if (options_.failed_request != nullptr) options_.failed_request->clear();
  auto response = transport_.Send(request);
  if (!response) {
    reached_ = reached_ || response.error().system_error == ECONNRESET;
    return Fail(Explain(response.error()));
  }
  reached_ = true;
  (*response)->failed_request = options_.failed_request;
  if ((*response)->Status() >= 300) return Fail(Refusal(**response));
  return response;
}

Error Client::Explain(Error error) const {
  if (error.system_error == ECONNREFUSED) {
    error.message = fmt::format(
        "cannot reach the server at {}; start it with 'sudo dsec serve', or set DSEC_URL ({})",
        Known().Urls(), error.message);
  }
  return error;
}

Result<> Client::Retry(const std::function<Result<>()>& attempt) {
  double deadline = 0;
  int delay_ms = 0;
  bool told = false;
  for (progressed_ = true;;) {
    Result<> result = attempt();
    if (!result && result.error().code == Code::kUnavailable) transport_.Blame();
    if (result || !reached_ || !Describe(result.error().code).retryable) return result;
    if (std::exchange(progressed_, false)) {
      deadline = SteadyTime() + options_.patience;
      delay_ms = kFirstDelayMs;
    }
    if (SteadyTime() >= deadline) return result;
    if (delay_ms == kLongestDelayMs && options_.on_wait && !std::exchange(told, true)) {
      options_.on_wait(fmt::format("retrying for up to {:.0f} s: {}", deadline - SteadyTime(),
                                   result.error().message));
    }
    pollfd cancel{.fd = options_.cancel_fd, .events = POLLIN};
    if (TEMP_FAILURE_RETRY(poll(&cancel, 1, delay_ms)) > 0) return result;
    delay_ms = std::min(delay_ms * 2, kLongestDelayMs);
  }
}

Result<std::string> RequestText(const Json& body) {
  std::string text = boost::json::serialize(body);
  // Boost.JSON checks the encoding only when it reads.
  if (body.is_object() && !ParseJson(text)) {
    return Fail(Code::kInvalidArgument, "an argument or a variable is not UTF-8");
  }
  return text;
}

Result<std::string> ReadAll(Response& response) {
  for (std::string text;;) {
    DSEC_LET(const std::string piece, response.Read());
    if (piece.empty()) return text;
    text += piece;
  }
}

Result<boost::json::array> AllPages(Client& client, const std::string& path,
                                    std::string_view member, std::string after) {
  for (boost::json::array all;;) {
    DSEC_LET(const Json page,
             client.Call("GET", after.empty() ? path : path + "&after=" + UrlEscape(after)));
    const boost::json::array& items = ListOf(page, member);
    all.insert(all.end(), items.begin(), items.end());
    const Json& next = Member(page, "next");
    if (next.is_null()) return all;
    after = next.is_string() ? TextOf(page, "next") : boost::json::serialize(next);
  }
}

Result<Json> ReadEvents(Response& response, const std::function<Result<>(const Json&)>& on_event) {
  for (std::string buffer;;) {
    DSEC_LET(const std::string piece, response.Read());
    if (piece.empty()) return Fail(Code::kUnavailable, "the server's answer ended early");
    buffer += piece;
    // A line may be many megabytes, and is not searched again for each piece.
    if (piece.find('\n') == std::string::npos) continue;
    std::string_view rest = buffer;
    for (size_t end = 0; (end = rest.find('\n')) != std::string_view::npos;) {
      DSEC_LET(Json event, ParseJson(rest.substr(0, end)));
      rest.remove_prefix(end + 1);
      const std::string type = TextOf(event, "type");
      if (type == "result") return event;
      if (type == "error") return Fail(ErrorOf(event, response.failed_request));
      DSEC_TRY(on_event(event));
    }
    buffer.erase(0, buffer.size() - rest.size());
  }
}

}  // namespace dsec::cli
