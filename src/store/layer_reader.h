#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "store/layer_index.h"
#include "store/object_store.h"

namespace dsec::store {

// Reads layers from a store, and returns nothing that it has not checked against the digest.
// Blocks; safe from any thread. It keeps no cache, and retries only what the driver does.
//
// An object that is missing or damaged is kLayerUnavailable, and is marked for the next import to
// write again. Other errors are the store's own.
class LayerReader {
 public:
  // The limit counts stored bytes, over all threads; 0 is none.
  explicit LayerReader(std::shared_ptr<ObjectStore> objects, int64_t mb_per_second = 0);

  // As it is stored, whatever its version.
  Result<std::string> ReadIndexText(const std::string& digest);
  Result<LayerIndex> ReadIndex(const std::string& digest);
  // Fetches several chunks at once.
  Result<std::string> ReadMetadata(const LayerIndex& index);
  Result<std::string> ReadChunk(const Chunk& chunk);

  // As stored, since this reader was made.
  int64_t FetchedBytes() const { return fetched_; }

 private:
  Result<std::optional<std::string>> Fetch(const std::string& key, size_t limit);
  Failure Damaged(const std::string& key, const std::string& hash, int reason = 0);

  const std::shared_ptr<ObjectStore> objects_;
  const double bytes_per_second_;
  std::atomic<int64_t> fetched_ = 0;
  std::mutex mutex_;
  double paid_until_ = 0;
};

}  // namespace dsec::store
