#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/fd.h"
#include "base/task.h"
#include "model/byte_source.h"
#include "model/event.h"
#include "model/file.h"
#include "model/sandbox.h"
#include "model/usage.h"

namespace dsec {

struct Carry;
struct MountedLayer;
using MountedLayers = std::vector<std::shared_ptr<const MountedLayer>>;

// A sandbox's files as of one instant. It outlives the sandbox, and keeps its layers in use.
class Snapshot {
 public:
  virtual ~Snapshot() = default;
  // The changes as a tar for ImportOptions::onto, without `laid_over`, the sandbox's Plan::files.
  // Reading fails before it gives away a value of `secrets`. The snapshot must outlive the result.
  virtual std::unique_ptr<ByteSource> Pack(const StringMap& laid_over, StringMap secrets) const = 0;
};

// A way to isolate. It starts a guest and leads to it; what runs there is the node's business.
// A sandbox is known to it by a handle, which stays valid across a restart of the server.
class Backend {
 public:
  struct Plan {
    std::string backend = "container";
    std::vector<std::string> layers;  // Digests, lowest first.
    Limits limits;
    bool latency = false;  // It goes ahead of the others for the CPU.
    StringMap files;       // Laid over the image, by absolute path.
    // The changes to start with: a snapshot by this backend, of a sandbox with the same layers.
    std::shared_ptr<const Snapshot> origin;
    // Or else some of a live sandbox's changes. The caller keeps its processes frozen meanwhile.
    std::shared_ptr<Carry> carry;
  };
  struct ReclaimOrder {
    int64_t bytes = 0;
    std::atomic<bool> cancelled = false;
  };
  // Each handle's layers.
  using Survivors = std::map<std::string, std::vector<std::string>>;

  virtual ~Backend() = default;

  // Once, before all else: takes over these sandboxes, and removes whatever else it finds.
  virtual Task<> Recover(Survivors survivors) = 0;
  // Releases what no sandbox uses. The sandboxes live on.
  virtual Task<> Close() = 0;

  virtual Task<std::string> Start(Plan plan) = 0;
  // Nothing in the sandbox runs once this returns. Its resources are released in the background.
  virtual Result<> Stop(const std::string& handle) = 0;

  // The caller keeps the sandbox's processes frozen meanwhile. A restart of the server drops it.
  // Only a virtual machine's `memory` can be taken, and what starts from that has its processes.
  virtual Task<std::shared_ptr<const Snapshot>> TakeSnapshot(std::string handle, bool memory) = 0;
  // Of a container, which may run meanwhile. `laid_over` is its Plan::files.
  virtual Task<FileChanges> ListChanges(std::string handle, StringMap laid_over,
                                        ChangeQuery query) = 0;

  // A new stream to the guest. Fails as kSandboxLost if it is gone, and as kOverloaded if a later
  // try may work.
  virtual Result<Fd> Connect(const std::string& handle) = 0;
  virtual Accelerator AcceleratorOf(const std::string& handle) = 0;
  virtual bool Alive(const std::string& handle) = 0;
  // Lowest first. Empty once the sandbox is stopped.
  virtual MountedLayers LayersOf(const std::string& handle) = 0;

  virtual Result<Fd> OpenNetworkNamespace(const std::string& handle) = 0;
  // Refused system calls, limits hit, and packets that had no route, as running totals.
  virtual SecurityEvents Denials(const std::string& handle) = 0;
  // Whether the sandbox's disk takes no more. Blocks; safe from any thread.
  virtual bool DiskIsFull(const std::string& handle) = 0;

  // These block, and are safe from any thread.
  virtual Result<CpuUsage> MeasureCpu(const std::string& handle) = 0;
  virtual Result<MemoryUsage> MeasureMemory(const std::string& handle) = 0;
  virtual Result<Usage> Measure(const std::string& handle) = 0;
  virtual Result<NodeMemory> MeasureNodeMemory() = 0;
  virtual Result<NodeUsage> MeasureNode() = 0;
  // Takes the coldest pages, as far as there is swap for them. It neither stops nor kills anything.
  // One at a time for each sandbox.
  virtual Result<> Reclaim(const std::string& handle, const ReclaimOrder& order) = 0;

  // The most that one sandbox can be given.
  virtual Limits Capacity() const = 0;
  // Fails as kNodeExhausted if something that all sandboxes share has run out.
  virtual Result<> CheckShared() = 0;
};

}  // namespace dsec
