#pragma once

#include <optional>
#include <string>

#include "http/handler.h"
#include "model/byte_source.h"
#include "model/settings.h"

namespace boost::json {
class object;  // NOLINT(readability-identifier-naming)
}

namespace dsec::native {

struct JsonBody {
  ByteSource& bytes;
  std::optional<uint64_t> announced_size;
  const ServerSettings& settings;  // For the limits.
};

class RequestBody : public ByteSource {
 public:
  explicit RequestBody(http::Exchange& exchange) : exchange_(exchange) {}
  Task<std::string> Read() override { return exchange_.Read(); }

 private:
  http::Exchange& exchange_;
};

// A body that is one line of text and then any bytes. As a ByteSource it is those bytes, once the
// line has been read to its end.
class HeadedBody : public ByteSource {
 public:
  explicit HeadedBody(ByteSource& whole) : line_(whole) {}

  ByteSource& FirstLine() { return line_; }
  Task<std::string> Read() override;

 private:
  struct Line : ByteSource {
    explicit Line(ByteSource& body) : whole(body) {}
    Task<std::string> Read() override;

    ByteSource& whole;
    std::optional<std::string> after;  // What came with the line's end.
  };

  Line line_;
};

// An empty body counts as an empty object.
Task<boost::json::object> ReadObject(JsonBody body);
// Leaves the parsing to another.
Task<std::string> ReadJsonText(JsonBody body);

}  // namespace dsec::native
