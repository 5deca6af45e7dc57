#pragma once

#include <fmt/format.h>

#include "cluster/directory.h"

// What a caller may administer. Each is asked of the revision that a change is made on.
namespace dsec::cluster {

inline Result<const ApiKey*> KeyOfCaller(const View& view, const Caller& caller) {
  const ApiKey* key = view.FindKey(caller.project, caller.key_name);
  if (key != nullptr && key->role >= caller.role) return key;
  return Fail(Code::kUnauthenticated, "the API key has been revoked");
}

// One that the caller may not see is one that does not exist.
inline Result<const Project*> VisibleProject(const View& view, const Caller& caller,
                                             std::string_view name) {
  DSEC_TRY(KeyOfCaller(view, caller));
  const Project* project = view.FindProject(name);
  const bool visible =
      caller.role == Role::kAdmin ? IsInProject(name, caller.project) : name == caller.project;
  if (project != nullptr && visible) return project;
  return Fail(Code::kNotFound, fmt::format("there is no project \"{:.255}\"", name));
}

// Of a key's name, or one part of a project's.
inline bool IsPlainName(std::string_view name) {
  constexpr size_t kLongest = 63;
  return !name.empty() && name.size() <= kLongest && name[0] != '-' && name[0] != '_' &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") == std::string_view::npos;
}
inline constexpr std::string_view kPlainNameRule =
    "1 to 63 lowercase letters, digits, '-' and '_', starting with a letter or a digit";

}  // namespace dsec::cluster
