#pragma once

#include <memory>

#include "api/e2b/templates/templates.h"
#include "api/native/api.h"
#include "model/local_node.h"

namespace dsec::e2b {

// E2B's API. Other requests go to `rest`. With no `authenticate` it is a node's, and takes only
// what gateways send. All that is passed by reference must outlive the handler.
Result<std::unique_ptr<http::Handler>> MakeApi(Templates::Parts parts, LocalNode& node,
                                               Authenticator authenticate, http::Handler& rest);

// Says whose a request to the control plane is, and checks the role.
Task<Caller> Authorise(const Authenticator& authenticate, const http::Request& request);
// Fails if the request came without the TLS that the settings ask of clients.
Result<> CheckTokensEncrypted(const ServerSettings& settings, const http::Request& request);
// As http::Handler has it.
bool Relieves(const http::Request& request);

}  // namespace dsec::e2b
