#include "api/e2b/multipart.h"

#include "base/text.h"

namespace dsec::e2b {
namespace {

// The value of `; NAME=VALUE`, which may be quoted.
std::string ParameterIn(std::string_view header, std::string_view name) {
  for (size_t at = header.find(';'); at < header.size(); at = header.find(';', at)) {
    const size_t equals = header.find('=', ++at);
    if (equals == std::string_view::npos) break;
    const bool wanted = Lowercase(Trim(header.substr(at, equals - at))) == name;
    const bool quoted = header.substr(equals + 1).starts_with('"');
    std::string value;
    for (at = equals + (quoted ? 2 : 1); at < header.size() && header[at] != (quoted ? '"' : ';');
         ++at) {
      const std::string_view two = header.substr(at, 2);
      if (quoted && (two == "\\\\" || two == "\\\"")) ++at;
      value += header[at];
    }
    if (wanted) return value;
  }
  return "";
}

// Forms encode these three, and no other.
std::string WithoutEscapes(std::string name) {
  for (const auto& [escape, byte] : {std::pair("%22", "\""), {"%0A", "\n"}, {"%0D", "\r"}}) {
    for (size_t at = 0; (at = name.find(escape, at)) != std::string::npos;)
      name.replace(at, 3, byte);
  }
  return name;
}

}  // namespace

std::string Multipart::BoundaryIn(std::string_view content_type) {
  return ParameterIn(content_type, "boundary");
}

Task<> Multipart::ReadMore() {
  DSEC_CO_LET(const std::string piece, co_await body_.Read());
  if (piece.empty())
    co_return Fail(Code::kInvalidArgument, "the form ends before its last boundary");
  buffer_ += piece;
  co_return Ok();
}

Task<std::string> Multipart::Read() {
  while (true) {
    size_t end = buffer_.find(delimiter_);
    const bool delimited = end != std::string::npos;
    // What is left could be the start of one.
    if (!delimited) end = buffer_.size() - std::min(buffer_.size(), delimiter_.size());
    if (delimited || end > 0) {
      std::string piece = buffer_.substr(0, end);
      buffer_.erase(0, end);
      co_return piece;
    }
    DSEC_CO_TRY(co_await ReadMore());
  }
}

Task<std::optional<Multipart::Part>> Multipart::Next() {
  constexpr size_t kLongestHead = 32 << 10;
  for (bool more = true; more;) {
    DSEC_CO_LET(const std::string skipped, co_await Read());
    more = !skipped.empty();
  }
  while (buffer_.size() < delimiter_.size() + 2) DSEC_CO_TRY(co_await ReadMore());
  if (buffer_.substr(delimiter_.size(), 2) == "--") co_return std::nullopt;
  size_t end = 0;
  // Not finding the end is also more than the limit.
  while ((end = buffer_.find("\r\n\r\n", delimiter_.size())) > kLongestHead) {
    if (buffer_.size() >= kLongestHead + 4)
      co_return Fail(Code::kLimitExceeded, "a part's headers are longer than 32 KiB");
    DSEC_CO_TRY(co_await ReadMore());
  }
  Part part;
  for (const std::string_view line : Split(std::string_view(buffer_).substr(0, end), '\n')) {
    if (!Lowercase(line).starts_with("content-disposition:")) continue;
    part = {ParameterIn(Trim(line), "name"), WithoutEscapes(ParameterIn(Trim(line), "filename"))};
  }
  buffer_.erase(0, end + 4);
  co_return part;
}

}  // namespace dsec::e2b
