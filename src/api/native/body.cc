#include "api/native/body.h"

#include <fmt/format.h>

#include <boost/json/stream_parser.hpp>

namespace dsec::native {
namespace {

namespace json = boost::json;

Failure TooLarge(const ServerSettings& settings) {
  return Fail(Code::kLimitExceeded,
              fmt::format("the JSON body is larger than {} MiB (server.max_body_mb); send large "
                          "data as a file or as streamed input",
                          settings.max_body_mb));
}

Failure BadJson(const json::error_code& status, uint64_t offset, const ServerSettings& settings) {
  if (status == json::error::too_deep) {
    return Fail(Code::kLimitExceeded,
                fmt::format("the JSON body is nested deeper than {} levels (server.max_json_depth)",
                            settings.max_json_depth));
  }
  return Fail(Code::kInvalidArgument,
              fmt::format("the body is not valid JSON: {} at byte {}", status.message(), offset));
}

// Two bytes of JSON can make a value, which then takes dozens in memory.
constexpr int64_t kMostValues = 1'000'000;

// Counts the members and elements in JSON that arrives in pieces, which Boost's parser cannot.
class ValueCounter {
 public:
  int64_t Add(std::string_view piece) {
    for (const char c : piece) {
      if (in_string_) {
        in_string_ = escaped_ || c != '"';
        escaped_ = !escaped_ && c == '\\';
      } else if (c > ' ') {
        if (expects_value_ && c != ']' && c != '}') ++count_;
        expects_value_ = c == ',' || c == '[' || c == '{';
        in_string_ = c == '"';
      }
    }
    return count_;
  }

 private:
  int64_t count_ = 0;
  bool expects_value_ = false;
  bool in_string_ = false;
  bool escaped_ = false;
};

}  // namespace

Task<std::string> HeadedBody::Line::Read() {
  if (after) co_return std::string();
  DSEC_CO_LET(std::string piece, co_await whole.Read());
  if (const size_t end = piece.find('\n'); end != std::string::npos) {
    after = piece.substr(end + 1);
    piece.resize(end);
  }
  co_return piece;
}

Task<std::string> HeadedBody::Read() {
  if (line_.after && !line_.after->empty()) co_return std::exchange(*line_.after, "");
  co_return co_await line_.whole.Read();
}

// Parses each piece as it arrives, so a large body neither holds up the loop nor is kept twice.
Task<json::object> ReadObject(JsonBody body) {
  const auto limit = static_cast<uint64_t>(body.settings.max_body_mb) << 20;
  if (body.announced_size.value_or(0) > limit) co_return TooLarge(body.settings);
  json::parse_options options;
  options.max_depth = body.settings.max_json_depth;
  json::stream_parser parser({}, options);
  json::error_code status;
  ValueCounter values;
  uint64_t size = 0;
  while (true) {
    DSEC_CO_LET(const std::string piece, co_await body.bytes.Read());
    if (piece.empty()) break;
    if (size + piece.size() > limit) co_return TooLarge(body.settings);
    if (values.Add(piece) > kMostValues) {
      co_return Fail(Code::kLimitExceeded,
                     fmt::format("the JSON body has more than {} values", kMostValues));
    }
    size += parser.write(piece, status);
    if (status) co_return BadJson(status, size, body.settings);
  }
  if (size == 0) co_return json::object();
  parser.finish(status);
  if (status) co_return BadJson(status, size, body.settings);
  json::value value = parser.release();
  if (!value.is_object()) co_return Fail(Code::kInvalidArgument, "the body must be a JSON object");
  co_return std::move(value.get_object());
}

Task<std::string> ReadJsonText(JsonBody body) {
  const auto limit = static_cast<uint64_t>(body.settings.max_body_mb) << 20;
  if (body.announced_size.value_or(0) > limit) co_return TooLarge(body.settings);
  std::string text;
  while (true) {
    DSEC_CO_LET(const std::string piece, co_await body.bytes.Read());
    if (piece.empty()) co_return text.empty() ? "{}" : std::move(text);
    if (text.size() + piece.size() > limit) co_return TooLarge(body.settings);
    text += piece;
  }
}

}  // namespace dsec::native
