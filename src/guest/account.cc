#include "guest/account.h"

#include <grp.h>
#include <linux/capability.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <climits>

#include "base/files.h"
#include "base/text.h"

namespace dsec::guest {
namespace {

using Row = std::vector<std::string_view>;

std::optional<uid_t> ParseId(std::string_view text) {
  const auto id = ParseInt(text);
  if (!id || *id < 0 || *id >= INT32_MAX) return std::nullopt;
  return static_cast<uid_t>(*id);
}

// Rows of passwd and of group both have the name first and the id third.
std::vector<Row> Rows(std::string_view table, size_t columns) {
  std::vector<Row> rows;
  for (const std::string_view line : Split(table, '\n')) {
    Row row = Split(Trim(line), ':');
    if (row.size() >= columns && ParseId(row[2])) rows.push_back(std::move(row));
  }
  return rows;
}

const Row* Find(const std::vector<Row>& rows, std::string_view name) {
  const auto id = ParseId(name);
  const auto found = std::ranges::find_if(
      rows, [&](const Row& row) { return id ? ParseId(row[2]) == id : row[0] == name; });
  return found == rows.end() ? nullptr : &*found;
}

Result<uid_t> IdOf(const Row* row, std::string_view name, const char* what) {
  if (const auto id = ParseId(row != nullptr ? (*row)[2] : name)) return *id;
  return Fail(Code::kNotFound, "the sandbox has no " + (what + (" \"" + std::string(name) + "\"")));
}

std::string ReadTable(const char* path) {
  const auto file = OpenAt(AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  struct stat status{};
  if (!file || fstat(file->Get(), &status) != 0 || !S_ISREG(status.st_mode)) return "";
  return ReadUpTo(file->Get(), 4 << 20).value_or("");
}

std::map<uid_t, std::string> ReadNames(const char* path) {
  const std::string table = ReadTable(path);
  std::map<uid_t, std::string> names;
  for (const Row& row : Rows(table, 3)) {
    names.try_emplace(ParseId(row[2]).value_or(0), row[0].substr(0, LOGIN_NAME_MAX));
  }
  names.try_emplace(0, "root");
  return names;
}

}  // namespace

Names::Names() : users_(ReadNames("/etc/passwd")), groups_(ReadNames("/etc/group")) {}

std::string Names::Of(const Table& table, uid_t id) {
  const auto found = table.find(id);
  return found != table.end() ? found->second : std::to_string(id);
}

Result<Account> FindAccount(std::string_view user, std::string_view passwd,
                            std::string_view group) {
  const size_t colon = user.find(':');
  std::string_view name = user.substr(0, colon);
  const std::vector<Row> users = Rows(passwd, 6);
  if (name.empty() || (name == "root" && Find(users, name) == nullptr)) name = "0";
  const Row* entry = Find(users, name);

  Account account;
  DSEC_LET(account.uid, IdOf(entry, name, "user"));
  if (account.uid == 0) account.home = "/root";
  if (entry != nullptr) {
    account.gid = ParseId((*entry)[3]).value_or(0);
    account.home = (*entry)[5];
  }
  const std::vector<Row> groups = Rows(group, 4);
  if (colon != std::string_view::npos) {
    const std::string_view group_name = user.substr(colon + 1);
    DSEC_LET(account.gid, IdOf(Find(groups, group_name), group_name, "group"));
  } else if (entry != nullptr) {
    for (const Row& row : groups) {
      if (std::ranges::count(Split(row[3], ','), entry->front()) == 0) continue;
      account.groups.push_back(ParseId(row[2]).value_or(account.gid));
    }
  }
  if (std::ranges::count(account.groups, account.gid) == 0) account.groups.push_back(account.gid);
  return account;
}

Result<Account> FindAccount(std::string_view user) {
  return FindAccount(user, ReadTable("/etc/passwd"), ReadTable("/etc/group"));
}

Result<> Become(const Account& account) {
  // The guest is not the sandbox's root, and only leaving root makes the kernel drop capabilities.
  DSEC_TRY(Sys(setresuid(0, 0, 0), "become root"));
  DSEC_TRY(Sys(setgroups(account.groups.size(), account.groups.data()), "set the user's groups"));
  DSEC_TRY(Sys(setresgid(account.gid, account.gid, account.gid), "set the group"));
  return Sys(setresuid(account.uid, account.uid, account.uid), "set the user");
}

Result<> CreateFilesAs(const Account& account) {
  DSEC_TRY(Become(Account()));
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, 2> rights{};
  DSEC_TRY(Sys(syscall(SYS_capget, &header, rights.data()), "read capabilities"));
  setfsgid(account.gid);
  setfsuid(account.uid);
  return Sys(syscall(SYS_capset, &header, rights.data()), "keep capabilities");
}

}  // namespace dsec::guest
