#pragma once

#include <string>

#include "jail/cgroup_paths.h"
#include "model/usage.h"

// Reads what cgroups use, on v2 and on hybrid hosts. Blocks; safe from any thread.
namespace dsec::container {

// Of a cell's workload, without its guest.
Result<CpuUsage> CpuOf(const jail::CgroupPaths& cell);
Result<MemoryUsage> MemoryOf(const jail::CgroupPaths& cell);
int64_t ResidentOf(const jail::CgroupPaths& cell);
int64_t TasksOf(const jail::CgroupPaths& cell);

// Of a v2 group. All 0 if the kernel keeps no such figures.
Pressure PressureOf(const std::string& group);

// The host's, within the limits of `root` and of the groups around it.
Result<NodeMemory> MemoryWithin(const jail::CgroupPaths& root);

}  // namespace dsec::container
