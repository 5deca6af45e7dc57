#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "api/native/call.h"
#include "api/native/services.h"

namespace dsec::native {

// Every one needs a key, and is described in openapi.json.
struct Route {
  std::string_view method;
  std::string_view pattern;
  Task<> (*serve)(Call& call, const Services& services);
  std::string_view parameters;  // Of the query, with spaces between.
  // In place of `serve`, for one that needs no node.
  Task<> (*administer)(Call& call, const Administration& administration) = nullptr;
};

// Fails as kPermissionDenied unless the caller's role allows the route.
Result<> CheckRights(const Caller& caller, const Route& route);

// Refuses a name for a new image that listings would hide and a clean-up remove.
Result<> CheckTargetName(std::string_view name);

std::span<const Route> SandboxRoutes();
std::span<const Route> JobRoutes();
std::span<const Route> UsageRoutes();
std::span<const Route> ProcessRoutes();
std::span<const Route> FileRoutes();
std::span<const Route> ImageRoutes();
std::span<const Route> CallRoutes();
std::span<const Route> NetworkRoutes();
std::span<const Route> VerifyRoutes();
std::span<const Route> DesktopRoutes();
std::span<const Route> AdminRoutes();
std::span<const Route> ActivityRoutes();
std::vector<Route> AllRoutes();

}  // namespace dsec::native
