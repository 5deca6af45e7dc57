#pragma once

#include "api/e2b/call.h"
#include "api/e2b/parts.h"

namespace dsec::e2b {

// The routes beneath /sandboxes, but for snapshots. Any other is refused by name.
Task<> ServeControl(Call& call, const Parts& parts);

// Fails as not running, unless it runs or may be resumed by traffic, in which case it is.
Task<SandboxInfo> Awaken(SandboxService& sandboxes, SandboxRef box);

}  // namespace dsec::e2b
