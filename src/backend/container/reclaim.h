#pragma once

#include "jail/cgroup_paths.h"
#include "model/backend.h"

namespace dsec::container {

// Backend::Reclaim, for one cell. Only one thread at a time may reclaim from a cell.
Result<> ReclaimFrom(const jail::CgroupPaths& cell, const Backend::ReclaimOrder& order);

}  // namespace dsec::container
