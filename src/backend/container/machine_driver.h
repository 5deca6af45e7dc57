#pragma once

#include "backend/container/cells.h"
#include "model/backend.h"

namespace dsec::container {

// What the backend leaves to another for a cell that holds a virtual machine. Once such a cell has
// started, it is connected to, measured and stopped like any other.
class MachineDriver {
 public:
  virtual ~MachineDriver() = default;

  // Once, before the rest. `cells` outlives this.
  virtual void Open(Cells& cells) = 0;
  // Removes what it has started ahead of demand. Before the backend is closed.
  virtual Task<> Close() = 0;
  // Returns the cell's name. `source` are the layers of what plan.carry is from.
  virtual Task<std::string> Start(Backend::Plan plan, MountedLayers layers,
                                  MountedLayers source) = 0;
  virtual Task<std::shared_ptr<const Snapshot>> TakeSnapshot(std::string cell, MountedLayers layers,
                                                             bool memory) = 0;
  // Writes a paused machine to disk and ends its QEMU. Does nothing to one that runs. Blocks.
  virtual Result<> Hibernate(const std::string& cell) = 0;
  // The limits within the machine that were hit, as totals.
  virtual SecurityEvents Denials(const std::string& cell) = 0;
  virtual Accelerator AcceleratorOf(const std::string& cell) = 0;
};

}  // namespace dsec::container
