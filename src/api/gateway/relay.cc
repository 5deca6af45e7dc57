#include "api/gateway/relay.h"

#include <fmt/format.h>

#include "cluster/protocol.h"

namespace dsec::gateway {
namespace {

// Larger bodies are passed on in pieces.
constexpr uint64_t kSmallRequest = 64 << 10;
constexpr uint64_t kSmallResponse = 1 << 20;

class Relaying {
 public:
  Relaying(http::Exchange& exchange, const Passage& passage)
      : exchange_(exchange), peer_(passage.peer), trip_(passage.trip), patience_(peer_.Vigil()) {
    patience_.check = [this, vigil = std::move(patience_.check)]() -> Result<> {
      if (!exchange_.ClientGone()) return vigil();
      return Fail(Code::kInvalidArgument, "the client closed the connection before its answer");
    };
  }

  Task<> Run(std::string head, const std::string* body) {
    DSEC_CO_TRY(co_await SendRequest(std::move(head), body));
    const Result<> answered = co_await trip_.ReadHead(patience_);
    if (!answered) co_return Blame(answered.error());
    peer_.NoteAnswer();
    co_return co_await SendResponse();
  }

 private:
  Failure Blame(const Error& error) const {
    return error.code == Code::kInvalidArgument && exchange_.ClientGone()
               ? Fail(error)
               : peer_.Unreachable(error);
  }

  Task<> SendRequest(std::string bytes, const std::string* body) {
    const http::Request& request = exchange_.Head();
    if (http::EqualIgnoringCase(request.Header("Upgrade"), "tcp")) bytes += "Upgrade: tcp\r\n";
    const bool chunked = body == nullptr && !request.Header("Transfer-Encoding").empty();
    const uint64_t size = body != nullptr ? body->size() : request.content_length.value_or(0);
    bytes += chunked ? "Transfer-Encoding: chunked\r\n\r\n"
                     : fmt::format("Content-Length: {}\r\n\r\n", size);
    if (body != nullptr) bytes += *body;
    for (bool more = true; more;) {
      DSEC_CO_LET(const std::string piece, co_await exchange_.Read());
      more = !piece.empty();
      bytes += chunked ? fmt::format("{:x}\r\n{}\r\n", piece.size(), piece) : piece;
      if (more && !chunked && size <= kSmallRequest) continue;
      const Result<> sent = co_await trip_.Send(bytes, patience_);
      bytes.clear();
      // A node that refuses says why without reading on.
      if ((!sent || more) && trip_.HasInput()) {
        trip_.Spoil();
        break;
      }
      if (!sent) co_return Blame(sent.error());
    }
    co_return Ok();
  }

  Task<> SendResponse() {
    const http::ResponseHead& head = trip_.Head();
    if (head.status == 101) co_return co_await exchange_.Tunnel("tcp", trip_.Upgraded());
    const std::string_view type = http::FindHeader(head.headers, "Content-Type");
    if (head.status != 200 || head.content_length.value_or(UINT64_MAX) <= kSmallResponse) {
      Result<std::string> body = co_await trip_.ReadAll(patience_);
      if (!body) co_return Blame(body.error());
      http::Response response{head.status, type, std::move(*body)};
      if (const std::string_view wait = http::FindHeader(head.headers, "Retry-After");
          !wait.empty()) {
        response.headers.emplace_back("Retry-After", wait);
      }
      co_return co_await exchange_.Send(std::move(response));
    }
    exchange_.Stream(type);
    DSEC_CO_TRY(co_await exchange_.Write(""));
    while (true) {
      const Result<std::string> piece = co_await trip_.Read(patience_);
      if (!piece) co_return Blame(piece.error());
      if (piece->empty()) co_return Ok();
      DSEC_CO_TRY(co_await exchange_.Write(*piece));
    }
  }

  http::Exchange& exchange_;
  cluster::Peer& peer_;
  http::Trip& trip_;
  http::Patience patience_;
};

}  // namespace

// None of the client's own headers is passed on.
std::string Passage::Begin(std::string_view method, std::string_view target) const {
  std::string head = trip.Begin(method, target);
  fmt::format_to(std::back_inserter(head), "Authorization: Bearer {}\r\nX-Request-Id: {}\r\n",
                 cluster::EncodeCaller(caller), caller.request_id);
  return head;
}

std::string TargetOf(const http::Request& request) {
  return request.query.empty() ? request.path : request.path + "?" + request.query;
}

Task<> Relay(http::Exchange& exchange, Passage passage, std::string target,
             const std::string* body) {
  Relaying relaying(exchange, passage);
  co_return co_await relaying.Run(passage.Begin(exchange.Head().method, target), body);
}

}  // namespace dsec::gateway
