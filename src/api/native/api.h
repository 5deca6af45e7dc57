#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "api/native/services.h"
#include "http/server.h"
#include "model/settings.h"

namespace dsec {

namespace native {
class Call;
struct Route;
using RouteServer = std::function<Task<>(const Route& route, Call& call)>;
}  // namespace native

// Says whose a key is, or fails as kUnauthenticated.
using Authenticator = std::function<Task<Caller>(const http::Request& request, std::string key)>;

// JSON under /v1. The services must outlive the handler.
std::unique_ptr<http::Handler> MakeNativeApi(native::Services services, Authenticator authenticate,
                                             ServerSettings settings);
// The same for a gateway, which has its own way to serve the routes that need a node.
std::unique_ptr<http::Handler> MakeNativeApi(native::RouteServer serve,
                                             const native::Administration& administration,
                                             Authenticator authenticate, ServerSettings settings);

// What http::Server::Listen takes.
http::Options HttpOptions(const ServerSettings& settings);

// The text of openapi.json.
std::string_view OpenApiDocument();

}  // namespace dsec
