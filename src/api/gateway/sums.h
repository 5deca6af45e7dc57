#pragma once

#include "api/native/call.h"
#include "cluster/fleet.h"

// The routes whose answer is put together from those of all nodes.
namespace dsec::gateway {

Task<> ListSandboxes(native::Call& call, cluster::Fleet& fleet);
Task<> ListJobs(native::Call& call, cluster::Fleet& fleet);
Task<> SumRewards(native::Call& call, cluster::Fleet& fleet);
// Any other route of one job but its stats.
Task<> ActOnJob(native::Call& call, cluster::Fleet& fleet);
// Of a job, the nodes or their caches.
Task<> SumStats(native::Call& call, cluster::Fleet& fleet);
Task<> PrefetchEverywhere(native::Call& call, cluster::Fleet& fleet);

}  // namespace dsec::gateway
