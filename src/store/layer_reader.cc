#include "store/layer_reader.h"

#include <zstd.h>

#include <algorithm>
#include <chrono>
#include <thread>
#include <vector>

#include "base/clock.h"
#include "base/log.h"
#include "base/sha256.h"
#include "store/layout.h"
#include "store/parallel.h"

namespace dsec::store {

LayerReader::LayerReader(std::shared_ptr<ObjectStore> objects, int64_t mb_per_second)
    : objects_(std::move(objects)), bytes_per_second_(static_cast<double>(mb_per_second) * 1e6) {}

Result<std::string> LayerReader::ReadIndexText(const std::string& digest) {
  DSEC_LET(const std::string hash, HashIn(digest));
  const std::string key = kLayers + hash;
  DSEC_LET(auto text, Fetch(key, kMaxIndexSize));
  if (!text) return Damaged(key, hash, kMissingObject);
  if (Sha256Hex(*text) != hash) return Damaged(key, hash);
  return std::move(*text);
}

Result<LayerIndex> LayerReader::ReadIndex(const std::string& digest) {
  DSEC_LET(const std::string text, ReadIndexText(digest));
  auto index = DecodeIndex(text);
  if (!index) return Fail("layer " + digest, index.error());
  return index;
}

Result<std::string> LayerReader::ReadMetadata(const LayerIndex& index) {
  std::vector<int64_t> starts{0};
  for (const Chunk& chunk : index.metadata) starts.push_back(starts.back() + chunk.size);
  std::string metadata(starts.back(), '\0');
  DSEC_TRY(InParallel(index.metadata.size(), [&](size_t at) -> Result<> {
    DSEC_LET(const std::string bytes, ReadChunk(index.metadata[at]));
    std::ranges::copy(bytes, metadata.begin() + starts[at]);
    return {};
  }));
  return metadata;
}

Result<std::string> LayerReader::ReadChunk(const Chunk& chunk) {
  const std::string key = ChunkKey(chunk.sha256);
  DSEC_LET(const auto stored, Fetch(key, ZSTD_compressBound(chunk.size)));
  if (!stored) return Damaged(key, chunk.sha256, kMissingObject);
  // In one step, zstd uses no memory but this, whatever the frame claims.
  std::string bytes(chunk.size, '\0');
  const size_t size = ZSTD_decompress(bytes.data(), bytes.size(), stored->data(), stored->size());
  if (size != bytes.size() || Sha256Hex(bytes) != chunk.sha256) {
    return Damaged(key, chunk.sha256);
  }
  return bytes;
}

Result<std::optional<std::string>> LayerReader::Fetch(const std::string& key, size_t limit) {
  const double start = SteadyTime();
  auto object = objects_->Get(key, limit);
  if (!object && object.error().code == Code::kLayerUnavailable) {
    return Damaged(key, LastWord(key));
  }
  DSEC_LET(std::optional<std::string> stored, std::move(object));
  if (!stored) return stored;
  fetched_ += std::ssize(*stored);
  if (bytes_per_second_ > 0) {
    std::unique_lock lock(mutex_);
    paid_until_ =
        std::max(paid_until_, start) + (static_cast<double>(stored->size()) / bytes_per_second_);
    const std::chrono::duration<double> wait(paid_until_ - SteadyTime());
    lock.unlock();
    std::this_thread::sleep_for(wait);
  }
  return stored;
}

Failure LayerReader::Damaged(const std::string& key, const std::string& hash, int reason) {
  if (const std::string mark = kDamaged + hash; !objects_->Exists(mark).value_or(true)) {
    log::IfFailed("mark_damage", objects_->Write(mark, ""));
  }
  const char* problem = reason == kMissingObject ? " is missing" : " is damaged";
  return Fail({Code::kLayerUnavailable, "the store's object " + key + problem, reason});
}

}  // namespace dsec::store
