#pragma once

#include <concepts>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Writes JSON without building a tree. Boost's serializer is not used because it passes bytes that
// are not UTF-8, which makes the whole text invalid, and writes 1.5 as 1.5E0.
namespace dsec {

// Each byte that is not part of valid UTF-8 becomes U+FFFD.
void AppendJson(std::string& out, std::string_view text);
// What is not finite becomes null.
void AppendJson(std::string& out, double number);
void AppendJson(std::string& out, const std::map<std::string, std::string>& strings);

template <std::integral T>
void AppendJson(std::string& out, T value) {
  if constexpr (std::same_as<T, bool>) {
    out += value ? "true" : "false";
  } else {
    out += std::to_string(value);
  }
}

// Text that is JSON already.
struct Json {
  std::string text;
};
inline void AppendJson(std::string& out, const Json& json) { out += json.text; }

template <typename T>
void AppendJson(std::string& out, const std::optional<T>& value) {
  if (value) {
    AppendJson(out, *value);
  } else {
    out += "null";
  }
}

template <typename T>
void AppendJson(std::string& out, const std::vector<T>& items) {
  out += '[';
  for (const T& item : items) {
    if (&item != items.data()) out += ',';
    AppendJson(out, item);
  }
  out += ']';
}

class JsonObject {
 public:
  JsonObject() { text_.reserve(256); }

  template <typename T>
  JsonObject& Add(std::string_view name, const T& value) {
    if (text_.size() > 1) text_ += ',';
    AppendJson(text_, name);
    text_ += ':';
    AppendJson(text_, value);
    return *this;
  }

  // Adds `name` and `name`_encoding, from which the exact bytes can be had.
  JsonObject& AddBytes(std::string_view name, std::string_view bytes);

  // Leaves the object spent.
  Json Finish() { return {std::move(text_ += '}')}; }

 private:
  std::string text_ = "{";
};

}  // namespace dsec
