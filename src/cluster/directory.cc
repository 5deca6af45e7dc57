#include "cluster/directory.h"

#include <fmt/format.h>

#include <random>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "cluster/slots.h"

namespace dsec::cluster {
namespace {

// Its value is "1 REVISION RANDOM".
StateStore::Key StampKey() { return {kRootProject, "revision", "latest"}; }

Result<int64_t> RevisionIn(const std::optional<std::string>& stamp) {
  if (!stamp) return 0;
  const std::vector<std::string_view> words = Split(*stamp, ' ');
  if (words.size() == 3 && words[0] == "1") return ParseInt(words[1]).value_or(0);
  return Fail(Code::kInternal, "the cluster's records are in a format this dsec does not know");
}

template <typename Map>
const typename Map::mapped_type* FindIn(const Map& map, std::string_view name) {
  const auto found = map.find(name);
  return found != map.end() ? &found->second : nullptr;
}

// Null unless each change writes a project or a key. It spares those who issue keys by the thousand
// a reading of all the others for each.
std::shared_ptr<const View> NextView(const View& view,
                                     const std::vector<StateStore::Change>& changes) {
  auto next = std::make_shared<View>(view);
  ++next->revision;
  for (const StateStore::Change& change : changes) {
    if (!change.value) return nullptr;
    const StateStore::Record record{change.key, *change.value};
    if (change.key.kind == kProjectKind) {
      const Result<Project> project = ReadProject(record);
      if (!project) return nullptr;
      next->projects[change.key.name] = *project;
      continue;
    }
    if (change.key.kind != kKeyKind) return nullptr;
    const Result<ApiKey> key = ReadKey(record);
    if (!key || view.FindKey(key->project, key->name) != nullptr) return nullptr;
    next->keys[key->hash] = *key;
  }
  return next;
}

}  // namespace

Caller Platform() { return {.project = kRootProject, .key_name = "dsec"}; }

const Project* View::FindProject(std::string_view name) const { return FindIn(projects, name); }
const Member* View::FindMember(std::string_view name) const { return FindIn(members, name); }

const ApiKey* View::FindKey(std::string_view project, std::string_view name) const {
  for (const auto& [hash, key] : keys) {
    if (key.project == project && key.name == name) return &key;
  }
  return nullptr;
}

std::string View::OwnerOf(std::string_view key) const {
  return owners.empty() ? "" : owners[SlotOf(key)];
}

Task<> Directory::CatchUp(int64_t epoch) {
  if (view_->epoch < epoch) co_return co_await Refresh();
  co_return Ok();
}

Task<bool> Directory::WasRemoved(std::string project) {
  const StateStore::Key key{project, kRemovedKind, project};
  DSEC_CO_LET(const std::optional<std::string> found, co_await store_.Get(key));
  co_return found.has_value();
}

Task<> Directory::Load() {
  const StateStore::Key key = StampKey();
  DSEC_CO_LET(std::optional<std::string> stamp, co_await store_.Get(key));
  while (!loaded_ || stamp != stamp_) {
    DSEC_CO_LET(const int64_t revision, RevisionIn(stamp));
    DSEC_CO_LET(View view, co_await ReadAll());
    const std::optional<std::string> before = stamp;
    DSEC_CO_LET(stamp, co_await store_.Get(key));
    if (stamp != before) continue;
    view.revision = revision;
    view_ = std::make_shared<const View>(std::move(view));
    stamp_ = stamp;
    loaded_ = true;
  }
  co_return Ok();
}

Task<View> Directory::ReadAll() {
  View view;
  DSEC_CO_LET(const auto projects, co_await store_.List("", kProjectKind));
  for (const StateStore::Record& record : projects) {
    DSEC_CO_LET(view.projects[record.key.name], ReadProject(record));
  }
  DSEC_CO_LET(const auto keys, co_await store_.List("", kKeyKind));
  for (const StateStore::Record& record : keys) {
    DSEC_CO_LET(const ApiKey key, ReadKey(record));
    view.keys[key.hash] = key;
  }
  DSEC_CO_LET(const auto members, co_await store_.List("", kMemberKind));
  std::vector<std::string> present;
  for (const StateStore::Record& record : members) {
    DSEC_CO_LET(const Member member, ReadMember(record));
    view.members[member.name] = member;
    view.epoch = std::max(view.epoch, member.since);
    if (member.IsPresent()) present.push_back(member.name);
  }
  view.owners = OwnersAmong(present);
  co_return view;
}

Task<> Directory::Change(Caller actor, const Editor& editor) {
  constexpr int kTries = 20;
  constexpr double kLongestWait = 30;
  DSEC_CO_LET(const Gate::Pass turn, co_await changing_.Enter(kLongestWait));
  DSEC_CO_TRY(co_await Refresh());
  for (int tries = 1; tries <= kTries; ++tries) {
    DSEC_CO_LET(Edit edit, editor(*view_));
    if (edit.changes.empty()) co_return Ok();
    AuditEntry& entry = edit.entry;
    entry.actor = actor;
    entry.seq = view_->revision + 1;
    entry.time = WallTime();
    const StateStore::Change guard{StampKey(), stamp_};
    const std::string stamp = fmt::format("1 {} {}", entry.seq, RandomHex(8));
    const std::shared_ptr<const View> next = NextView(*view_, edit.changes);
    edit.changes.insert(edit.changes.end(), {Stored(entry), {guard.key, stamp}});
    DSEC_CO_LET(const bool applied, co_await store_.Apply(guard, edit.changes));
    if (applied && next && stamp_ == guard.value) {
      view_ = next;
      stamp_ = stamp;
    }
    if (!applied) {
      std::random_device entropy;
      co_await Sleep(std::uniform_real_distribution(0.0, 0.02 * tries)(entropy));
    }
    const Result<> refreshed = co_await Refresh();
    // A write that the store repeated finds its own stamp in the way.
    if (applied || stamp_ == stamp) {
      log::Info(entry.action, {{"project", entry.project}, {"target", entry.target}});
      co_return Ok();
    }
    DSEC_CO_TRY(Result<>(refreshed));
  }
  co_return Fail(Code::kOverloaded, "too many others are changing projects, keys or nodes");
}

Task<std::vector<AuditEntry>> Directory::ReadAudit(std::string project, int64_t after,
                                                   size_t limit) {
  constexpr int kAtOnce = 500;
  std::vector<AuditEntry> entries;
  // What came before is about another project of the same name.
  if (const Project* own = view_->FindProject(project)) after = std::max(after, own->since - 1);
  StateStore::Key place = Stored(AuditEntry{.seq = after}).key;
  while (true) {
    DSEC_CO_LET(const auto records, co_await store_.ListAfter(place, kAtOnce));
    for (const StateStore::Record& record : records) {
      DSEC_CO_LET(AuditEntry entry, ReadAuditEntry(record));
      if (IsInProject(entry.project, project)) entries.push_back(std::move(entry));
      if (entries.size() == limit) co_return entries;
    }
    if (records.size() < kAtOnce) co_return entries;
    place = records.back().key;
  }
}

// The stamp goes last, and each write is guarded by its absence.
Task<> Directory::CopyTo(StateStore& target, std::vector<std::string> other_kinds) {
  const StateStore::Change unused{StampKey()};
  std::vector<std::string> kinds = std::move(other_kinds);
  kinds.insert(kinds.end(), {kProjectKind, kRemovedKind, kKeyKind, kAuditKind, unused.key.kind});
  for (const std::string& kind : kinds) {
    DSEC_CO_LET(const auto records, co_await store_.List("", kind));
    for (const StateStore::Record& record : records) {
      const std::vector<StateStore::Change> one = {{record.key, record.value}};
      const Result<bool> copied = co_await target.Apply(unused, one);
      if (!copied)
        co_return Fail(fmt::format("copy the {} {}", kind, record.key.name), copied.error());
      if (*copied) continue;
      co_return Fail(
          Code::kConflict,
          "a cluster is in that etcd already; migrate before a gateway or a node starts, "
          "or choose another cluster.prefix");
    }
  }
  co_return Ok();
}

}  // namespace dsec::cluster
