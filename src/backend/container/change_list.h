#pragma once

#include "backend/container/changes.h"
#include "model/file.h"

namespace dsec::container {

// How an overlay differs from its layers, by metadata alone. The workload may be writing to it, so
// the list is of no one instant. Bounded in time and memory, whatever is there. Blocks.
Result<FileChanges> ListChanges(Overlay overlay, const ChangeQuery& query);

}  // namespace dsec::container
