#include "http/parser.h"

#include <fmt/format.h>

#include <boost/beast/http/basic_parser.hpp>
#include <boost/beast/http/status.hpp>
#include <limits>

#include "base/append.h"

namespace dsec::http {
namespace {

namespace beast = boost::beast;

template <typename HeadType>
class BeastParser : public beast::http::basic_parser<std::is_same_v<HeadType, Request>> {
 public:
  static constexpr bool kIsRequest = std::is_same_v<HeadType, Request>;

  BeastParser() {
    this->header_limit(kMaxHeadBytes);
    this->body_limit(std::numeric_limits<uint64_t>::max());
    head.headers.reserve(8);
  }

  HeadType head;
  std::string* body = nullptr;
  bool http11 = false;
  size_t head_bytes = 0;
  bool in_chunk_head = false;  // The last bytes ended within a chunk's first line, or the trailers.

 private:
  using Text = beast::string_view;
  using Status = beast::error_code;

  void on_request_impl(beast::http::verb /*verb*/, Text method, Text target, int version,
                       Status& /*status*/) override {
    if constexpr (kIsRequest) {
      const size_t mark = target.find('?');
      head.method = method;
      head.path = target.substr(0, mark);
      if (mark != Text::npos) head.query = target.substr(mark + 1);
    }
    http11 = version >= 11;
  }
  void on_response_impl(int code, Text /*reason*/, int version, Status& /*status*/) override {
    if constexpr (!kIsRequest) head.status = code;
    http11 = version >= 11;
  }
  void on_field_impl(beast::http::field /*field*/, Text name, Text value,
                     Status& /*status*/) override {
    if (!this->is_header_done()) head.headers.emplace_back(name, value);  // Trailers are dropped.
  }
  size_t on_body_impl(Text bytes, Status& /*status*/) override {
    AppendInSteps(*body, bytes);
    return bytes.size();
  }
  size_t on_chunk_body_impl(uint64_t /*left*/, Text bytes, Status& status) override {
    return on_body_impl(bytes, status);
  }

  // Events that need nothing done.
  void on_header_impl(Status&) override {}
  void on_body_init_impl(const boost::optional<uint64_t>&, Status&) override {}
  void on_chunk_header_impl(uint64_t, Text, Status&) override {}
  void on_finish_impl(Status&) override {}
};

// Beast takes a coding that it does not know for "no body", and the body for the next request.
Result<> CheckFraming(const Pairs& headers) {
  for (const auto& [name, value] : headers) {
    if (EqualIgnoringCase(name, "Transfer-Encoding") && !EqualIgnoringCase(value, "chunked")) {
      return Fail(Code::kUnsupported, "the only Transfer-Encoding supported is chunked");
    }
  }
  return {};
}

}  // namespace

// Beast's parser cannot be rewound, so it is built again in the same place.
template <typename HeadType>
struct Parser<HeadType>::State {
  boost::optional<BeastParser<HeadType>> parser;
};

template <typename HeadType>
Parser<HeadType>::Parser() : state_(std::make_unique<State>()) {
  Reset();
}
template <typename HeadType>
Parser<HeadType>::~Parser() = default;

template <typename HeadType>
void Parser<HeadType>::Reset() {
  state_->parser.emplace();
}

template <typename HeadType>
Result<size_t> Parser<HeadType>::Feed(std::string_view bytes, std::string& body) {
  BeastParser<HeadType>& parser = *state_->parser;
  const std::string_view what = parser.kIsRequest ? "request" : "response";
  if (bytes.empty() || parser.is_done()) return 0;
  // Beast 1.81 aborts if it is offered the last chunk again, and that is still shorter than this.
  constexpr std::string_view kLastChunk = "0\r\n\r\n";
  if (parser.in_chunk_head && bytes.starts_with('0') && bytes.size() < kLastChunk.size()) return 0;
  const bool in_head = !parser.is_header_done();
  parser.body = &body;
  parser.eager(!in_head);
  beast::error_code status;
  const size_t used = parser.put(boost::asio::const_buffer(bytes.data(), bytes.size()), status);
  const bool incomplete = status == beast::http::error::need_more;
  parser.in_chunk_head = incomplete && !in_head;

  if (in_head) parser.head_bytes += used;
  const size_t held = (in_head ? parser.head_bytes : 0) + (incomplete ? bytes.size() - used : 0);
  if (held > kMaxHeadBytes || status == beast::http::error::header_limit) {
    return Fail(Code::kLimitExceeded,
                fmt::format("the {}'s headers are longer than {} KiB", what, kMaxHeadBytes >> 10));
  }
  if (status && !incomplete) {
    return Fail(Code::kInvalidArgument,
                fmt::format("the {} is not valid HTTP: {}", what, status.message()));
  }
  if (in_head && parser.is_header_done()) {
    DSEC_TRY(CheckFraming(parser.head.headers));
    if (const auto length = parser.content_length()) parser.head.content_length = *length;
  }
  return used;
}

template <typename HeadType>
Result<> Parser<HeadType>::FeedEnd() {
  BeastParser<HeadType>& parser = *state_->parser;
  beast::error_code status;
  if (parser.is_header_done() && parser.need_eof()) parser.put_eof(status);
  if (parser.is_done()) return {};
  return Fail(Code::kUnavailable, "it closed the connection");
}

template <typename HeadType>
void Parser<HeadType>::ExpectNoBody() {
  state_->parser->skip(true);
}

template <typename HeadType>
HeadType& Parser<HeadType>::Head() {
  return state_->parser->head;
}
template <typename HeadType>
const HeadType& Parser<HeadType>::Head() const {
  return state_->parser->head;
}
template <typename HeadType>
bool Parser<HeadType>::HasHead() const {
  return state_->parser->is_header_done();
}
template <typename HeadType>
bool Parser<HeadType>::IsDone() const {
  return state_->parser->is_done();
}
template <typename HeadType>
bool Parser<HeadType>::IsHttp11() const {
  return state_->parser->http11;
}
template <typename HeadType>
bool Parser<HeadType>::WantsKeepAlive() const {
  return IsHttp11() && state_->parser->keep_alive();
}

template class Parser<Request>;
template class Parser<ResponseHead>;

std::string_view ReasonPhrase(int status) {
  return beast::http::obsolete_reason(beast::http::int_to_status(status));
}

}  // namespace dsec::http
