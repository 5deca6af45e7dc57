#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace dsec::guest {

struct Account {
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
  std::string home = "/";
};

// `user` is "name", "uid", "name:group" or "uid:gid", and empty for root. A number needs no entry.
Result<Account> FindAccount(std::string_view user, std::string_view passwd, std::string_view group);

// The same with the sandbox's own files. The workload controls them, so only children call this.
Result<Account> FindAccount(std::string_view user);

// The names of ids, by the sandbox's own files. Only for children, likewise.
class Names {
 public:
  Names();

  // The number, if it has no name.
  std::string OfUser(uid_t id) const { return Of(users_, id); }
  std::string OfGroup(gid_t id) const { return Of(groups_, id); }

 private:
  using Table = std::map<uid_t, std::string>;
  static std::string Of(const Table& table, uid_t id);

  Table users_;
  Table groups_;
};

// Takes the account's ids and rights for good.
Result<> Become(const Account& account);

// Keeps root's rights, but new files belong to the account.
Result<> CreateFilesAs(const Account& account);

}  // namespace dsec::guest
