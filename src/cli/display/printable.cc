#include "cli/display/printable.h"

#include <fmt/core.h>

#include <array>
#include <bit>
#include <cstdint>
#include <optional>

namespace dsec::cli {
namespace {

struct Character {
  std::string_view bytes;
  std::optional<uint32_t> code;  // Unset for a byte that is not UTF-8.
};

Character TakeCharacter(std::string_view& text) {
  constexpr std::array<uint32_t, 5> kLowest = {0, 0, 0x80, 0x800, 0x10000};
  const auto first = static_cast<unsigned char>(text.front());
  const size_t size = std::countl_one(first);
  Character character{text.substr(0, 1)};
  if (size == 0) {
    character.code = first;
  } else if (size >= 2 && size <= 4 && size <= text.size()) {
    uint32_t code = first & (0x7fU >> size);
    bool whole = true;
    for (const unsigned char byte : text.substr(1, size - 1)) {
      whole = whole && (byte & 0xc0) == 0x80;
      code = (code << 6) | (byte & 0x3f);
    }
    if (whole && code >= kLowest.at(size) && code <= 0x10ffff && (code >> 11) != 0x1b) {
      character = {text.substr(0, size), code};
    }
  }
  text.remove_prefix(character.bytes.size());
  return character;
}

bool Steers(uint32_t code) {
  return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
         (code >= 0x2066 && code <= 0x2069);
}

}  // namespace

std::string Printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const auto [bytes, code] = TakeCharacter(text);
    if (code && !Steers(*code)) {
      shown += bytes;
    } else if (bytes == "\n") {
      shown += "\\n";
    } else {
      for (const unsigned char byte : bytes) shown += fmt::format("\\x{:02x}", byte);
    }
  }
  return shown;
}

std::string JsonString(std::string_view text) {
  std::string quoted = "\"";
  while (!text.empty()) {
    const auto [bytes, code] = TakeCharacter(text);
    if (bytes == "\n") {
      quoted += "\\n";
      continue;
    }
    if (!code || Steers(*code)) {
      quoted += fmt::format("\\u{:04x}", code.value_or(0xfffd));
      continue;
    }
    if (bytes == "\"" || bytes == "\\") quoted += '\\';
    quoted += bytes;
  }
  return quoted + '"';
}

}  // namespace dsec::cli
