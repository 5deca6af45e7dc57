#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "model/caller.h"
#include "model/state_store.h"

// What a cluster stores about itself. docs/formats.md has the encodings. Dates are in seconds
// since 1970.
namespace dsec::cluster {

inline constexpr const char* kRootProject = "default";
inline constexpr const char* kAdminKey = "admin";  // The root's first.

// Kinds of record.
inline constexpr const char* kProjectKind = "project";
inline constexpr const char* kKeyKind = "key";
inline constexpr const char* kMemberKind = "member";
inline constexpr const char* kRemovedKind = "removed";  // The name of a project that was.
inline constexpr const char* kAuditKind = "audit";

// Each limit is unset for none.
enum QuotaPart : uint8_t { kSandboxes, kCpus, kMemoryMb, kCreatesPerSecond, kQuotaParts };
using Quota = std::array<std::optional<double>, kQuotaParts>;
inline constexpr std::array<std::string_view, kQuotaParts> kQuotaNames = {
    "sandboxes", "cpus", "memory_mb", "creates_per_second"};

struct Project {
  std::string name;  // A path, such as "team/a".
  Quota quota;
  double created_at = 0;
  int64_t since = 0;  // The revision that created it.
};

// Empty for the root.
std::string ParentProject(std::string_view name);
// Whether `name` is `top` or lies beneath it.
bool IsInProject(std::string_view name, std::string_view top);

struct ApiKey {
  std::string project;
  std::string name;
  Role role = Role::kUser;
  std::string hash;
  std::string issue;  // A digest of the request that issued it, to tell a repeat.
  double created_at = 0;
  std::optional<double> expires_at;
};

// A node that has joined, whether or not it answers.
struct Member {
  std::string name;
  std::string address;
  int64_t since = 0;  // The revision at which it last joined, was admitted, or was lost.
  bool draining = false;
  bool lost = false;
  bool pending = false;  // No gateway has reached it yet, so nothing depends on it.
  bool hidden = false;   // Removed. The record stays, so that its sandboxes stay lost.

  bool IsPresent() const { return !lost && !pending; }
};

struct AuditEntry {
  std::string action;
  std::string project;
  std::string target;
  std::string detail;
  Caller actor;
  int64_t seq = 0;
  double time = 0;
};

StateStore::Change Stored(const Project& project);
StateStore::Change Stored(const ApiKey& key);
StateStore::Change Stored(const Member& member);
StateStore::Change Stored(const AuditEntry& entry);
template <typename Value>
StateStore::Change Erased(const Value& value) {
  return {Stored(value).key};
}

Result<Project> ReadProject(const StateStore::Record& record);
Result<ApiKey> ReadKey(const StateStore::Record& record);
Result<Member> ReadMember(const StateStore::Record& record);
Result<AuditEntry> ReadAuditEntry(const StateStore::Record& record);

}  // namespace dsec::cluster
