#pragma once

#include <memory>
#include <string>

#include "backend/container/cells.h"
#include "base/loop.h"
#include "model/backend.h"

namespace dsec::container {

// A snapshot is a copy of a cell's disk that nothing writes to. This must outlive them all.
class Snapshots {
 public:
  // `layers` are the cell's, lowest first.
  Task<std::shared_ptr<const Snapshot>> Take(Cells& cells, std::string cell, MountedLayers layers);

 private:
  // Apart, so that no frozen sandbox waits behind a pack that reads a slow layer.
  Workers takers_{4};
  Workers readers_{4};
};

// The name in the pool of what Snapshots::Take returned; empty for null.
std::string DiskOf(const Snapshot* snapshot);

}  // namespace dsec::container
