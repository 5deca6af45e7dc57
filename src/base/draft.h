#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/text.h"

// A write in a sandbox fills a draft beside its file, and renames it. Copies leave drafts out, and
// a watch reports the write instead.
namespace dsec {

enum class Draft : uint8_t { kOfNewFile = 'n', kOfOldFile = 'o' };

inline constexpr std::string_view kDraftPrefix = ".dsec-";
inline constexpr size_t kDraftRandomBytes = 8;

inline std::string DraftName(Draft kind) {
  return std::string(kDraftPrefix) + RandomHex(kDraftRandomBytes) + static_cast<char>(kind);
}

inline std::optional<Draft> DraftNamed(std::string_view name) {
  constexpr size_t kLast = kDraftPrefix.size() + (2 * kDraftRandomBytes);
  if (name.size() != kLast + 1 || !name.starts_with(kDraftPrefix) ||
      name.find_first_not_of("0123456789abcdef", kDraftPrefix.size()) != kLast) {
    return std::nullopt;
  }
  return name.back() == static_cast<char>(Draft::kOfNewFile) ? Draft::kOfNewFile
                                                             : Draft::kOfOldFile;
}

}  // namespace dsec
