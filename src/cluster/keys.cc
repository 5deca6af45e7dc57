#include "cluster/keys.h"

#include <algorithm>

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/sha256.h"
#include "base/text.h"
#include "cluster/rights.h"

namespace dsec::cluster {
namespace {

constexpr size_t kKeyBytes = 24;
constexpr size_t kMinDigits = 32;

std::string NewKey() { return "dsec_" + RandomHex(kKeyBytes); }

// Keys are long and random, so a fast hash without salt is enough. Empty if it is malformed.
std::string HashOf(std::string_view key) {
  if (!key.starts_with("dsec_") && !key.starts_with("e2b_")) return "";
  const std::string_view hex = key.substr(key.find('_') + 1);
  if (hex.size() < kMinDigits) return "";
  if (hex.find_first_not_of("0123456789abcdef") != std::string_view::npos) return "";
  return Sha256Hex(hex);
}

Result<std::string> HashInFile(const std::string& file, bool& written) {
  Result<std::string> text = ReadFile(AT_FDCWD, file, 4096);
  written = !text && text.error().system_error == ENOENT;
  if (written) {
    text = NewKey() + "\n";
    DSEC_TRY(ReplaceFile(AT_FDCWD, file, *text, 0600));
  }
  if (!text) return text;
  if (std::string hash = HashOf(Trim(*text)); !hash.empty()) return hash;
  return Fail(Code::kInvalidArgument,
              fmt::format("{} does not hold a key (dsec_ and at least {} lowercase hex "
                          "digits); delete it to get a new one",
                          file, kMinDigits));
}

Result<> CheckOrder(const KeyOrder& order) {
  constexpr double kLongestLife = 1e10;
  if (!IsPlainName(order.name)) {
    return Fail(Code::kInvalidArgument, fmt::format("a key's name is {}", kPlainNameRule));
  }
  if (order.name == Platform().key_name) {
    return Fail(Code::kInvalidArgument, "in the audit log that name stands for the platform");
  }
  if (order.expires_in && !(*order.expires_in > 0 && *order.expires_in <= kLongestLife)) {
    return Fail(Code::kInvalidArgument,
                "expires_in must be a positive number of seconds, up to 1e10");
  }
  return {};
}

Result<Directory::Edit> PlanIssue(const View& view, const Caller& caller, ApiKey& key) {
  DSEC_TRY(VisibleProject(view, caller, key.project));
  DSEC_LET(const ApiKey* own, KeyOfCaller(view, caller));
  if (own->expires_at && key.expires_at > own->expires_at) {
    return Fail(Code::kPermissionDenied,
                fmt::format("a key cannot outlast the one that issues it, which has {:.0f} s left",
                            *own->expires_at - WallTime()));
  }
  if (!key.expires_at) key.expires_at = own->expires_at;
  const ApiKey* earlier = view.FindKey(key.project, key.name);
  if (earlier != nullptr && earlier->issue != key.issue) {
    return Fail(Code::kAlreadyExists, fmt::format("project {} has a key named {}; revoke it first",
                                                  key.project, key.name));
  }
  std::string detail = fmt::format("role {}", NameOf(key.role));
  if (key.expires_at) detail += fmt::format(", for {:.0f} s", *key.expires_at - key.created_at);
  return Directory::Edit{{Stored(key)}, {"key.create", key.project, key.name, detail}};
}

}  // namespace

// The file is written before the store, so a crash between the two is mended by the next start.
Task<> Keys::EnsureAdminKey(std::string file, bool replace) {
  DSEC_CO_TRY(co_await directory_.Refresh());
  if (!replace && directory_.Current()->FindKey(kRootProject, kAdminKey) != nullptr) co_return Ok();
  bool written = false;
  ApiKey key{kRootProject, kAdminKey, Role::kAdmin};
  DSEC_CO_LET(key.hash, HashInFile(file, written));
  key.created_at = WallTime();
  bool taken = false;
  const Directory::Editor editor = [&](const View& view) -> Result<Directory::Edit> {
    const ApiKey* earlier = view.FindKey(kRootProject, kAdminKey);
    const bool same = earlier != nullptr && earlier->hash == key.hash;
    taken = earlier != nullptr && !same && !replace;
    if (same || taken) return {};
    if (view.keys.contains(key.hash)) return Fail(Code::kConflict, file + " holds another key");
    return Directory::Edit{{Stored(key)}, {"key.create", kRootProject, kAdminKey, "role admin"}};
  };
  const Caller platform = Platform();
  DSEC_CO_TRY(co_await directory_.Change(platform, editor));
  if (written && taken) co_return RemoveTree(AT_FDCWD, file);
  if (written) log::Info("admin_key_issued", {{"file", file}});
  co_return Ok();
}

bool Keys::Knows(std::string_view key) const {
  return directory_.Current()->keys.contains(HashOf(key));
}

Task<Caller> Keys::Authenticate(std::string key) {
  const std::string hash = HashOf(key);
  if (hash.empty()) {
    co_return Fail(Code::kUnauthenticated,
                   "the API key is malformed: a key is dsec_ and lowercase hex");
  }
  // Another gateway may just have issued it.
  if (!directory_.Current()->keys.contains(hash)) DSEC_CO_TRY(co_await directory_.Refresh());
  const auto found = directory_.Current()->keys.find(hash);
  if (found == directory_.Current()->keys.end()) {
    co_return Fail(Code::kUnauthenticated, "this server does not know the API key");
  }
  const ApiKey& known = found->second;
  if (known.expires_at && *known.expires_at <= WallTime()) {
    co_return Fail(Code::kUnauthenticated, fmt::format("the API key {} has expired", known.name));
  }
  co_return Caller{.project = known.project, .key_name = known.name, .role = known.role};
}

Task<IssuedKey> Keys::Issue(Caller caller, KeyOrder order) {
  DSEC_CO_TRY(CheckOrder(order));
  if (order.op_id.empty()) order.op_id = RandomHex(16);
  IssuedKey issued{{order.project, order.name, order.role}, NewKey()};
  ApiKey& key = issued.record;
  key.hash = HashOf(issued.text);
  key.issue = Sha256Hex(
      fmt::format("{} {} {} {}", caller.project, caller.key_name, NameOf(order.role), order.op_id));
  key.created_at = WallTime();
  if (order.expires_in) key.expires_at = key.created_at + *order.expires_in;
  const Directory::Editor editor = [&](const View& view) { return PlanIssue(view, caller, key); };
  DSEC_CO_TRY(co_await directory_.Change(caller, editor));
  // With its times rounded as they are from now on.
  const StateStore::Change stored = Stored(key);
  const StateStore::Record record{stored.key, stored.value.value_or("")};
  DSEC_CO_LET(key, ReadKey(record));
  co_return issued;
}

Task<> Keys::Revoke(Caller caller, std::string project, std::string name) {
  const Directory::Editor editor = [&](const View& view) -> Result<Directory::Edit> {
    DSEC_TRY(VisibleProject(view, caller, project));
    const ApiKey* key = view.FindKey(project, name);
    if (key == nullptr) {
      return Fail(Code::kNotFound, fmt::format("project {} has no key \"{:.64}\"", project, name));
    }
    if (project == kRootProject && name == kAdminKey) {
      return Fail(Code::kPermissionDenied,
                  "the first admin key cannot be revoked: replace its file, and restart");
    }
    return Directory::Edit{{Erased(*key)}, {"key.revoke", project, name}};
  };
  co_return co_await directory_.Change(caller, editor);
}

Task<std::vector<ApiKey>> Keys::List(Caller caller, std::string project) {
  DSEC_CO_TRY(co_await directory_.Refresh());
  const View& view = *directory_.Current();
  DSEC_CO_TRY(VisibleProject(view, caller, project));
  std::vector<ApiKey> keys;
  for (const auto& [hash, key] : view.keys) {
    if (IsInProject(key.project, project)) keys.push_back(key);
  }
  std::ranges::sort(keys, {}, [](const ApiKey& key) { return std::tie(key.project, key.name); });
  co_return keys;
}

Result<ApiKey> Keys::Describe(const Caller& caller) const {
  DSEC_LET(const ApiKey* key, KeyOfCaller(*directory_.Current(), caller));
  return *key;
}

}  // namespace dsec::cluster
