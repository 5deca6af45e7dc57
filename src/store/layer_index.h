#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace dsec::store {

inline constexpr int64_t kMaxChunkSize = 1 << 20;

struct Chunk {
  int64_t size = 0;    // Of its plain bytes.
  std::string sha256;  // Of the same, as 64 lowercase digits.
  bool operator==(const Chunk&) const = default;
};

// Lists a layer's parts by hash; the layer's digest is the hash of this list. So any one chunk can
// be checked against the digest without the others. docs/store.md has the encoding.
struct LayerIndex {
  std::vector<Chunk> metadata;  // The EROFS file system, from start to end.
  std::vector<Chunk> chunks;    // Its data device, likewise.

  int64_t MetadataSize() const;
  int64_t DataSize() const;
};

std::string EncodeIndex(const LayerIndex& index);
// Fails as kLayerUnavailable.
Result<LayerIndex> DecodeIndex(std::string_view text);

}  // namespace dsec::store
