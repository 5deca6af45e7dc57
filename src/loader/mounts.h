#pragma once

#include <memory>
#include <string>

#include "base/loop.h"
#include "model/layer_cache.h"
#include "model/settings.h"
#include "store/store.h"

namespace dsec {

// The layers that the node's data process has mounted, as the server sees them.
class NodeMounts : public CachingMounts {
 public:
  // Once the sandboxes of earlier servers hold their layers, and the server is in its final cgroup:
  // starts the data process unless it runs, and from then on unmounts what is idle.
  virtual Result<> Start() = 0;
  // For the server's exit: unmounts what is idle, and ends the data process if that is all. Blocks.
  virtual Result<> Close() = 0;
};

// Takes over the mounts of a data process that is running. They are attached in the caller's mount
// namespace, which must be a private one; `host_mounts` is the one that it came from.
Result<std::shared_ptr<NodeMounts>> OpenNodeMounts(Loop& loop, const store::Store& store,
                                                   const Settings& settings, Fd host_mounts);

}  // namespace dsec
