#pragma once

#include "api/e2b/parts.h"

namespace dsec::e2b {

// Passes a request to a server in the sandbox, if the sandbox is public or the request has a token.
Task<> ServePort(http::Exchange& exchange, const Parts& parts, SandboxRef box, int port);

}  // namespace dsec::e2b
