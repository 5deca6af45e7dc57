#pragma once

#include "api/native/call.h"
#include "cluster/fleet.h"

namespace dsec::gateway {

// GET /v1/usage. People look at it when something is wrong, so a node that does not answer is
// named in the answer, and does not fail it.
Task<> MergeUsage(native::Call& call, cluster::Fleet& fleet);

}  // namespace dsec::gateway
