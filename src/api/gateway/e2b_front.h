#pragma once

#include <memory>

#include "api/gateway/gateway.h"
#include "api/native/api.h"

namespace dsec::gateway {

// E2B's API, served by asking nodes. Other requests go to `rest`. Both references must outlive the
// handler.
std::unique_ptr<http::Handler> MakeE2bFront(Gateway& gateway, Authenticator authenticate,
                                            ServerSettings settings, http::Handler& rest);

}  // namespace dsec::gateway
