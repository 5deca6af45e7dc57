#pragma once

#include <memory>
#include <string>

#include "base/loop.h"
#include "jail/cgroup_paths.h"
#include "model/backend.h"
#include "model/layer_mounts.h"
#include "model/settings.h"

namespace dsec::container {

class MachineDriver;

// The caller must be in a private mount namespace. The data directory's path is absolute.
std::unique_ptr<Backend> MakeBackend(Loop& loop, LayerMounts& mounts, const Settings& settings,
                                     MachineDriver& machines);

// The tree that all of a node's workloads share, and its limit on tasks.
struct NodeCgroups {
  jail::CgroupPaths root;
  int64_t max_tasks = 0;
};
// Once the backend has recovered.
Result<NodeCgroups> CgroupsOfNode(const std::string& data_dir, const NodeSettings& settings);

}  // namespace dsec::container
