#pragma once

#include "api/native/call.h"
#include "cluster/fleet.h"

namespace dsec::gateway {

// Of this gateway and all nodes. It is wanted most when some are away, so those are only named.
Task<> SumActivity(native::Call& call, cluster::Fleet& fleet);

}  // namespace dsec::gateway
