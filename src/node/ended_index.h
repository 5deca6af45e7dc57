#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/turns.h"
#include "model/caller.h"
#include "model/sandbox.h"
#include "model/state_store.h"

namespace dsec::node {

inline constexpr const char* kEnded = "ended";  // A kind of record in the store.

// Whether a sandbox passes what the filter asks of its state and its verdict.
bool PassesOutcome(const SandboxFilter& filter, SandboxState state,
                   const std::optional<LastVerdict>& verdict);

// The ended sandboxes whose records are still kept, so that a page or a job's figures need not read
// every record. It holds about 350 bytes for each.
class EndedIndex {
 public:
  // `is_listed` tells which sandboxes are still to be added.
  EndedIndex(StateStore& store, double keep, std::function<bool(const std::string& id)> is_listed)
      : store_(store), keep_(keep), is_listed_(std::move(is_listed)) {}

  void Add(const SandboxInfo& info);
  // Drops what has expired. The first time, it reads what earlier servers left of the project.
  Task<> Update(std::string project);

  // The first match beyond filter.after. Labels are compared by their hashes, so it may lack one.
  std::optional<ListPlace> Next(const Caller& caller, const SandboxFilter& filter) const;
  int64_t Count(const Caller& caller, const std::string& job) const;
  std::vector<std::string> Jobs(const Caller& caller) const;
  using Visitor = std::function<void(bool worker, const std::optional<LastVerdict>& verdict)>;
  void Visit(const Caller& caller, const std::string& job, const Visitor& visit) const;

 private:
  struct Entry;
  struct ByPlace {
    using is_transparent = void;  // NOLINT(readability-identifier-naming): the library's name.
    // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): it lasts for one comparison.
    static const ListPlace& Of(const ListPlace& place) { return place; }
    static const ListPlace& Of(const Entry* entry);
    bool operator()(const auto& a, const auto& b) const { return Of(a) < Of(b); }
  };
  struct Group {
    std::set<const Entry*, ByPlace> entries;
    int64_t workers = 0;
  };
  // By project and job. The job "" has all of the project's.
  using Groups = std::map<std::pair<std::string, std::string>, Group>;
  struct Entry {
    ListPlace place;
    Groups::iterator project;
    Groups::iterator job;  // The same, if it has none.
    std::optional<LastVerdict> verdict;
    std::vector<size_t> labels;  // Their hashes, ascending.
    SandboxState state = SandboxState::kStopped;
    bool worker = false;
  };

  const Group& GroupFor(const Caller& caller, const std::string& job) const;
  void Leave(Groups::iterator group, const Entry& entry);
  void Trim();

  StateStore& store_;
  double keep_;
  std::function<bool(const std::string& id)> is_listed_;
  std::multimap<double, Entry> by_end_;
  Groups groups_;
  std::set<std::string> loaded_;
  Turns loading_;
};

}  // namespace dsec::node
