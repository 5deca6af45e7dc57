#include "base/base64.h"

#include <openssl/evp.h>

#include <algorithm>

namespace dsec {
namespace {

const unsigned char* Unsigned(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}
unsigned char* Unsigned(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

// OpenSSL counts in int. A multiple of 3 and of 4, so that no padding falls between blocks.
constexpr size_t kBlock = 12 << 20;

}  // namespace

std::string ToBase64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4, '\0');
  for (size_t at = 0; at < bytes.size(); at += kBlock) {
    const std::string_view block = bytes.substr(at, kBlock);
    EVP_EncodeBlock(Unsigned(text) + (at / 3 * 4), Unsigned(block), static_cast<int>(block.size()));
  }
  return text;
}

std::optional<std::string> FromBase64(std::string_view text) {
  // OpenSSL would skip blanks at the ends, and read padding anywhere as zeros.
  const size_t digits = text.find_last_not_of('=') + 1;
  const size_t padding = text.size() - digits;
  const auto stray = [](char c) { return c == '=' || c == '-' || c <= ' '; };
  if (text.size() % 4 != 0 || padding > 2 || std::ranges::any_of(text.substr(0, digits), stray)) {
    return std::nullopt;
  }
  std::string bytes(text.size() / 4 * 3, '\0');
  for (size_t at = 0; at < text.size(); at += kBlock) {
    const std::string_view block = text.substr(at, kBlock);
    if (EVP_DecodeBlock(Unsigned(bytes) + (at / 4 * 3), Unsigned(block),
                        static_cast<int>(block.size())) < 0) {
      return std::nullopt;
    }
  }
  bytes.resize(bytes.size() - padding);
  return bytes;
}

}  // namespace dsec
