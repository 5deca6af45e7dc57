#include "cluster/projects.h"

#include <algorithm>
#include <cmath>

#include "base/clock.h"
#include "base/text.h"
#include "cluster/rights.h"

namespace dsec::cluster {
namespace {

// So that removing a project with its keys fits one of etcd's transactions.
constexpr size_t kKeysRemovedAtOnce = 100;

Result<> CheckProjectName(std::string_view name) {
  constexpr size_t kLongest = 255;
  const std::vector<std::string_view> parts = Split(name, '/');
  if (name.size() > kLongest || !std::ranges::all_of(parts, IsPlainName)) {
    return Fail(Code::kInvalidArgument,
                fmt::format("a project's name is a path like team/a of up to {} characters, and "
                            "each part is {}",
                            kLongest, kPlainNameRule));
  }
  if (parts.size() == 1 || parts.front() != kRootProject) return {};
  return Fail(Code::kInvalidArgument, "the root's children are named without \"default/\"");
}

// Rounds it as it will be stored.
Result<> CheckQuota(const View& view, const std::string& name, Quota& quota) {
  constexpr double kLargest = 1e9;
  for (size_t part = 0; part < kQuotaParts; ++part) {
    std::optional<double>& most = quota.at(part);
    if (!most) continue;
    if (*most < 0 || *most > kLargest) {
      return Fail(Code::kInvalidArgument,
                  fmt::format("{} must be from 0 to 1e9", kQuotaNames.at(part)));
    }
    most = std::round(*most * 1e6) / 1e6;
    for (std::string above = ParentProject(name); !above.empty(); above = ParentProject(above)) {
      const std::optional<double>& bound = view.projects.at(above).quota.at(part);
      if (!bound || most <= bound) continue;
      return Fail(Code::kInvalidArgument, fmt::format("{} is {}, and project {} above it has {}",
                                                      kQuotaNames.at(part), *most, above, *bound));
    }
  }
  return {};
}

std::string DescribeQuota(const Quota& quota) {
  std::vector<std::string> limits;
  for (size_t part = 0; part < kQuotaParts; ++part) {
    if (const auto& most = quota.at(part))
      limits.push_back(fmt::format("{} {}", kQuotaNames.at(part), *most));
  }
  return limits.empty() ? "no quota" : fmt::format("{}", fmt::join(limits, ", "));
}

Task<Project> ChangeProject(Directory& directory, const Caller& caller, const std::string& name,
                            const Directory::Editor& editor) {
  DSEC_CO_TRY(co_await directory.Change(caller, editor));
  co_return co_await GetProject(directory, caller, name);
}

}  // namespace

Task<Project> GetProject(Directory& directory, Caller caller, std::string name) {
  DSEC_CO_TRY(co_await directory.Refresh());
  DSEC_CO_LET(const Project* project, VisibleProject(*directory.Current(), caller, name));
  co_return *project;
}

Task<std::vector<Project>> ListProjects(Directory& directory, Caller caller) {
  std::vector<Project> projects(1);
  DSEC_CO_LET(projects.front(), co_await GetProject(directory, caller, caller.project));
  for (const auto& [name, project] : directory.Current()->projects) {
    if (caller.role == Role::kAdmin && name != caller.project &&
        IsInProject(name, caller.project)) {
      projects.push_back(project);
    }
  }
  co_return projects;
}

Task<Project> CreateProject(Directory& directory, Caller caller, std::string name, Quota quota) {
  DSEC_CO_TRY(CheckProjectName(name));
  const Directory::Editor editor = [&](const View& view) -> Result<Directory::Edit> {
    Failure taken = Fail(Code::kAlreadyExists, "there is a project " + name);
    if (name == caller.project) return taken;
    DSEC_TRY(VisibleProject(view, caller, name == kRootProject ? name : ParentProject(name)));
    DSEC_TRY(CheckQuota(view, name, quota));
    if (const Project* earlier = view.FindProject(name)) {
      if (earlier->quota != quota) return taken;
      return {};
    }
    return Directory::Edit{{Stored(Project{name, quota, WallTime(), view.revision + 1})},
                           {"project.create", name, name, DescribeQuota(quota)}};
  };
  co_return co_await ChangeProject(directory, caller, name, editor);
}

Task<Project> SetQuota(Directory& directory, Caller caller, std::string name, Quota quota) {
  const Directory::Editor editor = [&](const View& view) -> Result<Directory::Edit> {
    DSEC_LET(const Project* project, VisibleProject(view, caller, name));
    if (name == caller.project && name != kRootProject) {
      return Fail(Code::kPermissionDenied, "only an admin of a project above can set its quota");
    }
    DSEC_TRY(CheckQuota(view, name, quota));
    if (project->quota == quota) return {};
    return Directory::Edit{{Stored(Project{name, quota, project->created_at, project->since})},
                           {"project.quota", name, name, DescribeQuota(quota)}};
  };
  co_return co_await ChangeProject(directory, caller, name, editor);
}

Result<> CheckRemoval(const View& view, const Caller& caller, const std::string& name) {
  DSEC_TRY(VisibleProject(view, caller, name));
  if (name == caller.project) {
    return Fail(Code::kPermissionDenied, "only an admin of a project above can remove it");
  }
  const auto child = view.projects.upper_bound(name + "/");
  if (child == view.projects.end() || !IsInProject(child->first, name)) return {};
  return Fail(Code::kConflict, fmt::format("project {} has {} beneath it", name, child->first));
}

Task<> RemoveProject(Directory& directory, Caller caller, std::string name) {
  bool removed = false;
  const Directory::Editor editor = [&](const View& view) -> Result<Directory::Edit> {
    DSEC_TRY(CheckRemoval(view, caller, name));
    Directory::Edit edit;
    for (const auto& [hash, key] : view.keys) {
      if (key.project == name) edit.changes.push_back(Erased(key));
    }
    removed = edit.changes.size() <= kKeysRemovedAtOnce;
    edit.changes.resize(std::min(edit.changes.size(), kKeysRemovedAtOnce));
    edit.entry = {removed ? "project.remove" : "key.revoke", name, name,
                  fmt::format("with {} keys", edit.changes.size())};
    if (!removed) return edit;
    edit.changes.push_back(Erased(view.projects.at(name)));
    edit.changes.push_back({{name, kRemovedKind, name}, "1"});
    return edit;
  };
  while (!removed) DSEC_CO_TRY(co_await directory.Change(caller, editor));
  co_return Ok();
}

}  // namespace dsec::cluster
