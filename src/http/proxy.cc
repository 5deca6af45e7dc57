#include "http/proxy.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace dsec::http {
namespace {

// Larger bodies are passed on in pieces.
constexpr uint64_t kSmallRequest = 64 << 10;
constexpr uint64_t kSmallResponse = 1 << 20;

bool IsOfOneHop(std::string_view name) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"Connection", "Content-Length", "Expect", "Host", "Keep-Alive", "Proxy-Authorization", "TE",
       "Trailer", "Transfer-Encoding", "Upgrade", "X-Request-Id"});
  return std::ranges::any_of(kNames,
                             [&](std::string_view own) { return EqualIgnoringCase(own, name); });
}

class Forwarding {
 public:
  Forwarding(Exchange& exchange, Hop hop)
      : exchange_(exchange), hop_(std::move(hop)), trip_(hop_.trip) {
    hop_.patience.check = [this, given = std::move(hop_.patience.check)]() -> Result<> {
      abandoned_ = exchange_.ClientGone();
      if (!abandoned_) return given ? given() : Ok();
      return Fail(Code::kInvalidArgument, "the client closed the connection before its answer");
    };
  }

  Task<> Run() {
    DSEC_CO_TRY(co_await SendRequest());
    const Result<> answered = co_await trip_.ReadHead(hop_.patience);
    if (!answered) co_return Blame(answered.error());
    if (hop_.on_answer) hop_.on_answer();
    co_return co_await SendResponse();
  }

 private:
  Failure Blame(const Error& error) const { return Fail(abandoned_ ? error : hop_.blame(error)); }

  Task<> SendRequest() {
    const Request& request = exchange_.Head();
    std::string bytes = std::move(hop_.head);
    if (const std::string_view protocol = request.Header("Upgrade");
        !protocol.empty() && protocol != "h2c") {
      bytes += fmt::format("Connection: Upgrade\r\nUpgrade: {}\r\n", protocol);
    }
    const bool chunked = hop_.body == nullptr && !request.Header("Transfer-Encoding").empty();
    const uint64_t size =
        hop_.body != nullptr ? hop_.body->size() : request.content_length.value_or(0);
    if (chunked) bytes += "Transfer-Encoding: chunked\r\n";
    if (size > 0 || request.content_length) bytes += fmt::format("Content-Length: {}\r\n", size);
    bytes += "\r\n";
    if (hop_.body != nullptr) bytes += *hop_.body;
    for (bool more = true; more;) {
      DSEC_CO_LET(const std::string piece, co_await exchange_.Read());
      more = !piece.empty();
      bytes += chunked ? fmt::format("{:x}\r\n{}\r\n", piece.size(), piece) : piece;
      if (more && !chunked && size <= kSmallRequest) continue;
      const Result<> sent = co_await trip_.Send(bytes, hop_.patience);
      bytes.clear();
      if (sent && !more) break;
      // A server that refuses says why without reading on.
      DSEC_CO_LET(const bool refused, co_await trip_.HasRefused());
      if (!sent && !refused && trip_.Head().status == 0) co_return Blame(sent.error());
      if (sent && !refused) continue;
      trip_.Spoil();
      break;
    }
    co_return Ok();
  }

  Task<> SendResponse() {
    const ResponseHead& head = trip_.Head();
    Response response{.status = head.status, .headers = head.headers};
    std::erase_if(response.headers, [](const auto& header) { return IsOfOneHop(header.first); });
    if (head.status == 101) {
      co_return co_await exchange_.Tunnel(FindHeader(head.headers, "Upgrade"), trip_.Upgraded(),
                                          std::move(response.headers));
    }
    if (trip_.HasEnded() || head.content_length.value_or(UINT64_MAX) <= kSmallResponse) {
      Result<std::string> body = co_await trip_.ReadAll(hop_.patience);
      if (!body) co_return Blame(body.error());
      response.body = std::move(*body);
      if (exchange_.Head().method == "HEAD") response.unsent_size = head.content_length;
      co_return co_await exchange_.Send(std::move(response));
    }
    exchange_.Stream(std::move(response));
    DSEC_CO_TRY(co_await exchange_.Write(""));
    while (true) {
      const Result<std::string> piece = co_await trip_.Read(hop_.patience);
      if (!piece) co_return Blame(piece.error());
      if (piece->empty() && hop_.confirm) co_return co_await hop_.confirm();
      if (piece->empty()) co_return Ok();
      DSEC_CO_TRY(co_await exchange_.Write(*piece));
    }
  }

  Exchange& exchange_;
  Hop hop_;
  Trip& trip_;
  bool abandoned_ = false;
};

}  // namespace

Task<> Forward(Exchange& exchange, Hop hop) {
  Forwarding forwarding(exchange, std::move(hop));
  co_return co_await forwarding.Run();
}

void AddHeaders(std::string& head, const Request& request, bool (*omit)(std::string_view name)) {
  for (const auto& [name, value] : request.headers) {
    if (!IsOfOneHop(name) && !omit(name))
      head.append(name).append(": ").append(value).append("\r\n");
  }
}

std::string TargetOf(const Request& request) {
  return request.query.empty() ? request.path : request.path + "?" + request.query;
}

}  // namespace dsec::http
