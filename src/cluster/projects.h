#pragma once

#include <string>
#include <vector>

#include "cluster/directory.h"

// The tree of projects. All but the first two take the caller to be an admin.
namespace dsec::cluster {

Task<Project> GetProject(Directory& directory, Caller caller, std::string name);
// The caller's own first.
Task<std::vector<Project>> ListProjects(Directory& directory, Caller caller);

// Succeeds on one that is there with the same quota.
Task<Project> CreateProject(Directory& directory, Caller caller, std::string name, Quota quota);
Task<Project> SetQuota(Directory& directory, Caller caller, std::string name, Quota quota);
// With its keys. The caller has checked that it holds nothing else.
Task<> RemoveProject(Directory& directory, Caller caller, std::string name);
// Whether the caller could do that, as far as the directory can tell.
Result<> CheckRemoval(const View& view, const Caller& caller, const std::string& name);

}  // namespace dsec::cluster
