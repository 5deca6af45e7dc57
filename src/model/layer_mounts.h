#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/fd.h"
#include "base/task.h"

namespace dsec {

// How reads of a mounted layer have fared. Instants are on the steady clock.
struct LayerHealth {
  double mounted_at = 0;
  double failed_at = 0;  // Of the last read that could not be served; set before that read fails.
  bool dead = false;     // No read of this mount will be served again.
  double waited = 0;     // Seconds since the mount during which some read waited.
  double paused = 0;     // Seconds so far for which the data process did not run.
  double oldest = 0;     // The age of the oldest read that waits now.
  double stuck = 0;      // How long it has been the oldest: short while a queue moves.
};

// A layer as one read-only file, for a virtual machine: its EROFS metadata, its data device, and
// zeros up to a multiple of kAlignment. It is loaded as it is read or mapped.
struct FlatLayer {
  static constexpr int64_t kAlignment = 2 << 20;

  Fd file;
  int64_t data_start = 0;
  int64_t size = 0;
};

// A layer, mounted read-only in the server's mount namespace for as long as this is held. Reading
// a file may block on the store, and then fail with EIO.
struct MountedLayer {
  virtual ~MountedLayer() = default;
  // Neither blocks; both are safe from any thread.
  virtual LayerHealth Health() const { return {}; }
  virtual std::string LastFailure() const { return {}; }
  // Blocks; safe from any thread.
  virtual Result<FlatLayer> OpenFlat() const {
    return Fail(Code::kInternal, "it is only a folder");
  }

  std::string digest;
  std::string path;
};
using MountedLayers = std::vector<std::shared_ptr<const MountedLayer>>;

// What this node has loaded. The counters run from the start of its data process.
struct LoadingStats {
  int64_t chunks_fetched = 0;    // From the store, metadata included.
  int64_t bytes_fetched = 0;     // As stored, and so compressed.
  int64_t bytes_loaded = 0;      // The same, unpacked.
  int64_t chunks_refetched = 0;  // Of chunks_fetched, those that had been fetched before.
  int64_t fetch_retries = 0;
  int64_t read_failures = 0;
  int64_t cache_hits = 0;
  int64_t cache_damaged = 0;
  int64_t cache_bytes = 0;
  int64_t cache_limit = 0;
  int64_t layers_mounted = 0;
};

// A layer that cannot be loaded fails as kLayerUnavailable.
class LayerMounts {
 public:
  // Given the unpacked bytes done and their total, on the caller's thread. False cancels.
  using PrefetchProgress = std::function<bool(int64_t done, int64_t total)>;

  virtual ~LayerMounts() = default;

  // Mounts a layer once however many ask. Blocks; safe from any thread.
  virtual Result<std::shared_ptr<const MountedLayer>> Acquire(const std::string& digest) = 0;
  // The same for several, in order. Those that are not mounted yet load side by side.
  virtual Task<MountedLayers> AcquireAll(std::vector<std::string> digests) = 0;
  // Null unless the layer is mounted already. Never blocks; safe from any thread.
  virtual std::shared_ptr<const MountedLayer> Find(const std::string& digest) = 0;

  // Brings whole layers into the cache; kLimitExceeded if they cannot fit. Blocks; safe from any
  // thread.
  virtual Result<> Prefetch(const std::vector<std::string>& digests,
                            const PrefetchProgress& progress) = 0;
  // Unmounts and unpins every layer that nobody holds. Blocks; safe from any thread.
  virtual Result<> DropIdle() = 0;
  // Never blocks; safe from any thread.
  virtual LoadingStats Stats() = 0;
};

}  // namespace dsec
