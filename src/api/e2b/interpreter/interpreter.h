#pragma once

#include "model/sandbox_service.h"

namespace dsec::e2b {

inline constexpr int kInterpreterPort = 49999;

// A connection to the sandbox's code interpreter, which is started if nothing listens there.
Task<PortStream> OpenInterpreter(SandboxService& sandboxes, SandboxRef box);

}  // namespace dsec::e2b
