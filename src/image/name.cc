#include "image/name.h"

#include <algorithm>

#include "base/text.h"
#include "image/refusal.h"

namespace dsec::image {
namespace {

constexpr size_t kMaxNameSize = 255;
constexpr size_t kMaxTagSize = 128;

bool IsDigit(char c) { return c >= '0' && c <= '9'; }
bool StartsWord(char c) {
  return IsDigit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

bool IsWord(std::string_view word) {
  return !word.empty() && StartsWord(word[0]) &&
         std::ranges::all_of(word, [](char c) { return StartsWord(c) || c == '.' || c == '-'; });
}

// Cuts `text` at its first colon and returns what followed, or `otherwise` if it has none.
std::string_view TakeSuffix(std::string_view& text, std::string_view otherwise) {
  const size_t colon = text.find(':');
  if (colon == std::string_view::npos) return otherwise;
  const std::string_view suffix = text.substr(colon + 1);
  text = text.substr(0, colon);
  return suffix;
}

}  // namespace

Result<std::string> FullName(std::string_view name) {
  auto words = Split(name, '/');
  const bool has_tag = words.back().find(':') != std::string_view::npos;
  const std::string_view tag = TakeSuffix(words.back(), "latest");
  const std::string_view port = words.size() > 1 ? TakeSuffix(words.front(), "0") : "0";
  const size_t size = name.size() - (has_tag ? tag.size() + 1 : 0);
  if (size > kMaxNameSize || tag.size() > kMaxTagSize || !IsWord(tag) || port.empty() ||
      !std::ranges::all_of(port, IsDigit) || !std::ranges::all_of(words, IsWord)) {
    return Fail(Code::kInvalidArgument,
                Quoted(name) +
                    " is not an image name: use words of letters, digits, '_', '.' and '-', joined "
                    "by '/', in at most 255 characters, then an optional ':TAG' of at most 128");
  }
  return std::string(name) + (has_tag ? "" : ":latest");
}

}  // namespace dsec::image
