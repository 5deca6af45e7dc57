#pragma once

#include <string>
#include <vector>

#include "cluster/directory.h"

namespace dsec::cluster {

struct KeyOrder {
  std::string op_id;  // Repeating it replaces the key, whose first answer may have been lost.
  std::string project;
  std::string name;
  Role role = Role::kUser;
  std::optional<double> expires_in;  // Unset for when the caller's own key does.
};

struct IssuedKey {
  ApiKey record;
  std::string text;
};

// API keys: "dsec_" and lowercase hex. Only their hashes are stored. All but Authenticate and
// Describe take the caller to be an admin.
class Keys {
 public:
  explicit Keys(Directory& directory) : directory_(directory) {}

  // Makes the key in `file` the admin key, after writing a new one there if the file is missing.
  // An earlier admin key stops working if `replace`; else it stays, and no file is written.
  Task<> EnsureAdminKey(std::string file, bool replace);

  // Also takes the same hex after "e2b_", since E2B's clients insist on that prefix.
  Task<Caller> Authenticate(std::string key);
  // Whether that would need no word from the store.
  bool Knows(std::string_view key) const;

  Task<IssuedKey> Issue(Caller caller, KeyOrder order);
  Task<> Revoke(Caller caller, std::string project, std::string name);
  // Of that project and those beneath.
  Task<std::vector<ApiKey>> List(Caller caller, std::string project);
  Result<ApiKey> Describe(const Caller& caller) const;

 private:
  Directory& directory_;
};

}  // namespace dsec::cluster
