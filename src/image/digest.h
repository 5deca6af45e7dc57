#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/sha256.h"
#include "store/layout.h"

namespace dsec::image {

inline constexpr std::string_view kDigestPrefix = "sha256:";

inline std::string DigestOf(std::string_view bytes) {
  return std::string(kDigestPrefix) + Sha256Hex(bytes);
}

// The digits of a well-formed digest, which are safe as a file's name.
inline std::optional<std::string> HexOf(std::string_view digest) {
  if (!digest.starts_with(kDigestPrefix)) return std::nullopt;
  digest.remove_prefix(kDigestPrefix.size());
  return store::IsHash(digest) ? std::optional(std::string(digest)) : std::nullopt;
}

}  // namespace dsec::image
