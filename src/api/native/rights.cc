#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "api/native/routes.h"
#include "cluster/records.h"

namespace dsec::native {
namespace {

// Which sandboxes and jobs it sees is for the service to decide.
bool OpenToWorkers(const Route& route) {
  const std::string_view pattern = route.pattern;
  if (pattern.starts_with("/v1/sandboxes")) return !pattern.ends_with("/pack");
  return route.method == "GET" && (pattern.starts_with("/v1/jobs") || pattern == "/v1/images" ||
                                   pattern == "/v1/images/{name}");
}

// What neither reaches into a sandbox nor resumes it.
bool OpenToViewers(const Route& route) {
  constexpr auto kWhole = std::to_array<std::string_view>(
      {"/v1/me", "/v1/stats", "/v1/usage", "/v1/activity", "/v1/sandboxes", "/v1/sandboxes/{id}",
       "/v1/sandboxes/{id}/journal", "/v1/sandboxes/{id}/stats", "/v1/sandboxes/{id}/events",
       "/v1/sandboxes/{id}/changes"});
  constexpr auto kStarts =
      std::to_array<std::string_view>({"/v1/jobs", "/v1/images", "/v1/functions", "/v1/projects"});
  const auto starts = [&](std::string_view start) { return route.pattern.starts_with(start); };
  return route.method == "GET" &&
         (std::ranges::count(kWhole, route.pattern) > 0 || std::ranges::any_of(kStarts, starts));
}

bool ConcernsAllProjects(const Route& route) {
  return route.pattern.starts_with("/v1/nodes") || route.pattern == "/v1/store" ||
         route.pattern == "/v1/store/gc";
}

}  // namespace

Result<> CheckRights(const Caller& caller, const Route& route) {
  if (!caller.worker.empty()) {
    if (OpenToWorkers(route)) return {};
    return Fail(Code::kPermissionDenied,
                "a worker's key can only use its job's sandboxes, and look at images");
  }
  if (ConcernsAllProjects(route) &&
      (caller.project != cluster::kRootProject || caller.role != Role::kAdmin)) {
    return Fail(Code::kPermissionDenied,
                "this concerns all projects, and needs an admin key of the project default");
  }
  const Role needed = route.administer != nullptr ? Role::kAdmin : Role::kUser;
  if (caller.role >= needed || OpenToViewers(route)) return {};
  return Fail(Code::kPermissionDenied, fmt::format("this needs the role {}, and the key has {}",
                                                   NameOf(needed), NameOf(caller.role)));
}

}  // namespace dsec::native
