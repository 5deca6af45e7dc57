#include "base/json_writer.h"

#include <fmt/format.h>

#include <cmath>

#include "base/base64.h"
#include "base/json_text.h"

namespace dsec {
namespace {

size_t AddedByEscapes(std::string_view text) {
  size_t added = 0;
  for (const unsigned char c : text) {
    const bool is_short = c == '"' || c == '\\' || c == '\n' || c == '\r' || c == '\t';
    added += is_short ? 1 : (c < ' ' ? 5 : 0);
  }
  return added;
}

}  // namespace

void AppendJson(std::string& out, std::string_view text) { AppendJsonString(out, text); }

void AppendJson(std::string& out, double number) {
  if (std::isfinite(number)) {
    fmt::format_to(std::back_inserter(out), "{}", number);
  } else {
    out += "null";
  }
}

void AppendJson(std::string& out, const std::map<std::string, std::string>& strings) {
  JsonObject object;
  for (const auto& [name, value] : strings) object.Add(name, value);
  AppendJson(out, object.Finish());
}

JsonObject& JsonObject::AddBytes(std::string_view name, std::string_view bytes) {
  // A control character takes six bytes as text. Short outputs stay readable all the same.
  constexpr size_t kLong = 16 << 10;
  const bool bulky = bytes.size() > kLong && AddedByEscapes(bytes) > bytes.size() / 3;
  const bool utf8 = !bulky && Utf8Prefix(bytes) == bytes.size();
  Add(std::string(name) + "_encoding", utf8 ? "utf8" : "base64");
  if (utf8) return Add(name, bytes);
  text_.append(",\"").append(name).append("\":\"").append(ToBase64(bytes)).append("\"");
  return *this;
}

}  // namespace dsec
