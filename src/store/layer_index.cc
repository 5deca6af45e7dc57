#include "store/layer_index.h"

#include <span>

#include "base/text.h"
#include "store/layout.h"

namespace dsec::store {
namespace {

constexpr std::string_view kIndexVersion = "dsec-layer 1";

int64_t SizeOf(const std::vector<Chunk>& chunks) {
  int64_t size = 0;
  for (const Chunk& chunk : chunks) size += chunk.size;
  return size;
}

void AppendLines(std::string& text, const std::string& kind, const std::vector<Chunk>& chunks) {
  for (const Chunk& chunk : chunks) {
    text += kind + " " + std::to_string(chunk.size) + " " + chunk.sha256 + "\n";
  }
}

}  // namespace

int64_t LayerIndex::MetadataSize() const { return SizeOf(metadata); }
int64_t LayerIndex::DataSize() const { return SizeOf(chunks); }

std::string EncodeIndex(const LayerIndex& index) {
  std::string text = std::string(kIndexVersion) + "\n";
  AppendLines(text, "metadata", index.metadata);
  AppendLines(text, "chunk", index.chunks);
  return text;
}

Result<LayerIndex> DecodeIndex(std::string_view text) {
  const auto lines = Split(Trim(text), '\n');
  Failure malformed = Fail(Code::kLayerUnavailable, "its index is malformed");
  if (IsNewer(text, "dsec-layer")) return UnknownFormat(Code::kLayerUnavailable, "its index");
  if (lines[0] != kIndexVersion) return malformed;
  LayerIndex index;
  for (const std::string_view line : std::span(lines).subspan(1)) {
    const auto words = Split(line, ' ');
    const int64_t size = words.size() == 3 ? ParseInt(words[1]).value_or(0) : 0;
    if (size <= 0 || size > kMaxChunkSize || !IsHash(words[2]) ||
        (words[0] != "metadata" && words[0] != "chunk")) {
      return malformed;
    }
    (words[0] == "chunk" ? index.chunks : index.metadata).push_back({size, std::string(words[2])});
  }
  return index;
}

}  // namespace dsec::store
