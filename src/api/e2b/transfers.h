#pragma once

#include "api/e2b/call.h"

namespace dsec::e2b {

// GET and POST of /files.
Task<> ServeTransfer(Call& call, SandboxService& sandboxes);

}  // namespace dsec::e2b
