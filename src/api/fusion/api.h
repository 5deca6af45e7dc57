#pragma once

#include <memory>

#include "api/native/api.h"
#include "model/call.h"

namespace dsec {

// SandboxFusion's /run_code. Other requests go to `rest`. Both references must outlive the handler.
std::unique_ptr<http::Handler> MakeFusionApi(CallService& calls, Authenticator authenticate,
                                             ServerSettings settings, http::Handler& rest);

// The same for a gateway. `relay` sends the request on, to a target that holds no key.
using FusionRelay = std::function<Task<>(http::Exchange&, Caller, std::string target)>;
std::unique_ptr<http::Handler> MakeFusionApi(FusionRelay relay, Authenticator authenticate,
                                             http::Handler& rest);

}  // namespace dsec
