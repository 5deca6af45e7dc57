#pragma once

#include <string>
#include <string_view>

#include "base/result.h"
#include "base/text.h"

// Where things are in a store. docs/store.md describes each kind of object.
namespace dsec::store {

inline constexpr const char* kFormatKey = "format";
inline constexpr std::string_view kFormat = "dsec-store 1\n";

inline constexpr const char* kChunks = "chunks/";
inline constexpr const char* kLayers = "layers/";
inline constexpr const char* kNames = "names/";
inline constexpr const char* kSteps = "steps/";
inline constexpr const char* kNotes = "notes/";
inline constexpr const char* kPins = "pins/";
inline constexpr const char* kHolds = "holds/";
inline constexpr const char* kMembers = "members/";
inline constexpr const char* kSweeps = "sweeps/";
inline constexpr const char* kDamaged = "damaged/";
inline constexpr const char* kTemporary = "tmp/";

inline constexpr size_t kMaxIndexSize = size_t{1} << 30;

// An error's `system_error` tells these from other damage.
inline constexpr int kMissingObject = ENODATA;
inline constexpr int kNewerFormat = EPROTONOSUPPORT;

inline Failure UnknownFormat(Code code, const std::string& what) {
  return Fail({code, what + " is in a format that this version of dsec cannot read", kNewerFormat});
}

// Whether `text` starts with `word` and a version above 1.
inline bool IsNewer(std::string_view text, std::string_view word) {
  const auto words = Split(text.substr(0, text.find('\n')), ' ');
  return words.size() > 1 && words[0] == word && ParseInt(words[1]).value_or(1) > 1;
}

inline bool IsHash(std::string_view text) {
  return text.size() == 64 && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

inline std::string DigestFor(std::string_view hash) { return "sha256:" + std::string(hash); }

inline Result<std::string> HashIn(const std::string& digest) {
  if (digest.starts_with("sha256:") && IsHash(digest.substr(7))) return digest.substr(7);
  return Fail(Code::kInternal, "'" + digest + "' is not a layer's digest");
}

inline std::string ChunkKey(const std::string& hash) {
  return kChunks + hash.substr(0, 2) + "/" + hash;
}

inline std::string LastWord(const std::string& key) { return key.substr(key.rfind('/') + 1); }

}  // namespace dsec::store
