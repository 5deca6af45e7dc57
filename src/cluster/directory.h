#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "cluster/records.h"
#include "cluster/shared_work.h"

namespace dsec::cluster {

// The projects, keys and members as of one revision.
struct View {
  int64_t revision = 0;
  int64_t epoch = 0;  // The last revision that could have moved a slot.
  std::map<std::string, Project, std::less<>> projects = {{kRootProject, {kRootProject}}};
  std::unordered_map<std::string, ApiKey> keys;  // By hash.
  std::map<std::string, Member, std::less<>> members;
  std::vector<std::string> owners;  // By slot.

  // These give null for none.
  const Project* FindProject(std::string_view name) const;
  const ApiKey* FindKey(std::string_view project, std::string_view name) const;
  const Member* FindMember(std::string_view name) const;
  // Of a create's key. Empty while no member can own it.
  std::string OwnerOf(std::string_view key) const;
};

// A copy in memory of what the cluster stores about itself, which serves while the store is down.
// Every change is made on the latest revision, in one step with its entry in the audit log.
class Directory {
 public:
  struct Edit {
    std::vector<StateStore::Change> changes;  // With none, nothing is logged either.
    AuditEntry entry;                         // Up to its detail.
  };
  // May be called several times.
  using Editor = std::function<Result<Edit>(const View& view)>;

  explicit Directory(StateStore& store) : store_(store) {}

  const std::shared_ptr<const View>& Current() const { return view_; }
  // Afterwards it has every change that was made before the call.
  Task<> Refresh() { return refreshing_.Run(); }
  // Refreshes only if another has seen a later epoch.
  Task<> CatchUp(int64_t epoch);
  // Whether a project of that name has ever been removed.
  Task<bool> WasRemoved(std::string project);

  Task<> Change(Caller actor, const Editor& editor);
  // Up to `limit` entries of the project and those beneath, oldest first.
  Task<std::vector<AuditEntry>> ReadAudit(std::string project, int64_t after, size_t limit);

  // Gives a store that holds no cluster all of this one's records but its members, and those of
  // `other_kinds`. After a failure it can be repeated.
  Task<> CopyTo(StateStore& target, std::vector<std::string> other_kinds);

 private:
  Task<> Load();
  Task<View> ReadAll();

  StateStore& store_;
  std::optional<std::string> stamp_;  // The record that changes with every revision.
  bool loaded_ = false;
  std::shared_ptr<const View> view_ = std::make_shared<View>();
  SharedWork refreshing_{[this] { return Load(); }};
  Gate changing_{"a turn to change projects, keys or nodes", 1, 1024};
};

// The actor of what the platform does by itself.
Caller Platform();

}  // namespace dsec::cluster
