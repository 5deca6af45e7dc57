#include "node/ended_index.h"

#include <algorithm>

#include "base/clock.h"
#include "node/record.h"

namespace dsec::node {

namespace {

std::vector<size_t> HashesOf(const StringMap& labels) {
  std::vector<size_t> hashes;
  hashes.reserve(labels.size());
  for (const auto& [name, value] : labels) {
    hashes.push_back(std::hash<std::string>()((name + '=').append(value)));
  }
  std::ranges::sort(hashes);
  return hashes;
}

}  // namespace

bool PassesOutcome(const SandboxFilter& filter, SandboxState state,
                   const std::optional<LastVerdict>& verdict) {
  if (filter.state.value_or(state) != state) return false;
  if (!filter.verdict.empty() && filter.verdict != (verdict ? NameOf(verdict->status) : "none"))
    return false;
  if (!filter.min_reward && !filter.max_reward) return true;
  if (!verdict || !verdict->reward) return false;
  const double reward = *verdict->reward;
  return filter.min_reward.value_or(reward) <= reward &&
         reward <= filter.max_reward.value_or(reward);
}

const ListPlace& EndedIndex::ByPlace::Of(const Entry* entry) { return entry->place; }

void EndedIndex::Add(const SandboxInfo& info) {
  Entry entry{.place = PlaceInList(info.created_at, info.id),
              .project = groups_.try_emplace({info.project, ""}).first,
              .verdict = info.verdict,
              .labels = HashesOf(info.labels),
              .state = info.state,
              .worker = info.worker};
  if (entry.project->second.entries.contains(entry.place)) return;
  entry.job = groups_.try_emplace({info.project, info.job}).first;
  const Entry& added = by_end_.emplace(info.ended_at.value_or(0), std::move(entry))->second;
  for (Group* group : {&added.project->second, &added.job->second}) {
    if (group->entries.insert(&added).second && added.worker) ++group->workers;
  }
  Trim();
}

void EndedIndex::Leave(Groups::iterator group, const Entry& entry) {
  group->second.entries.erase(&entry);
  if (entry.worker) --group->second.workers;
  if (group->second.entries.empty()) groups_.erase(group);
}

void EndedIndex::Trim() {
  const double expired = WallTime() - keep_;
  while (!by_end_.empty() && by_end_.begin()->first <= expired) {
    const Entry& oldest = by_end_.begin()->second;
    if (oldest.job != oldest.project) Leave(oldest.job, oldest);
    Leave(oldest.project, oldest);
    by_end_.erase(by_end_.begin());
  }
}

// Not at the start, which would then take longer the busier the node has been.
Task<> EndedIndex::Update(std::string project) {
  constexpr int kAtOnce = 64;
  const Turns::Turn turn = co_await loading_.Take(project);
  StateStore::Key after{project, kEnded, ""};
  while (!loaded_.contains(project)) {
    DSEC_CO_LET(const auto rows, co_await store_.ListAfter(after, kAtOnce));
    for (const StateStore::Record& row : rows) {
      DSEC_CO_LET(const Record record, DecodeRecord(row.value));
      if (!is_listed_(record.info.id)) Add(record.info);
      after.name = row.key.name;
    }
    if (rows.size() < kAtOnce) loaded_.insert(project);
    co_await Sleep(0);
  }
  Trim();
  co_return Ok();
}

const EndedIndex::Group& EndedIndex::GroupFor(const Caller& caller, const std::string& job) const {
  static const Group kNone;
  const bool confined = !caller.worker.empty();
  if (confined && !job.empty() && job != caller.job) return kNone;
  const auto found = groups_.find({caller.project, confined ? caller.job : job});
  return found == groups_.end() ? kNone : found->second;
}

std::optional<ListPlace> EndedIndex::Next(const Caller& caller, const SandboxFilter& filter) const {
  const auto& entries = GroupFor(caller, filter.job).entries;
  const std::vector<size_t> labels = HashesOf(filter.labels);
  const auto first_of = [&](auto from, auto end) -> std::optional<ListPlace> {
    const auto found = std::find_if(from, end, [&](const Entry* entry) {
      return (caller.worker.empty() || !entry->worker) &&
             PassesOutcome(filter, entry->state, entry->verdict) &&
             std::ranges::includes(entry->labels, labels);
    });
    return found == end ? std::nullopt : std::optional((*found)->place);
  };
  if (filter.newest_first) {
    const auto from = filter.after ? entries.lower_bound(*filter.after) : entries.end();
    return first_of(std::reverse_iterator(from), entries.rend());
  }
  return first_of(filter.after ? entries.upper_bound(*filter.after) : entries.begin(),
                  entries.end());
}

int64_t EndedIndex::Count(const Caller& caller, const std::string& job) const {
  const Group& group = GroupFor(caller, job);
  return std::ssize(group.entries) - (caller.worker.empty() ? 0 : group.workers);
}

std::vector<std::string> EndedIndex::Jobs(const Caller& caller) const {
  std::vector<std::string> names;
  for (auto group = groups_.upper_bound({caller.project, ""});
       group != groups_.end() && group->first.first == caller.project; ++group) {
    if (Count(caller, group->first.second) > 0) names.push_back(group->first.second);
  }
  return names;
}

void EndedIndex::Visit(const Caller& caller, const std::string& job, const Visitor& visit) const {
  for (const Entry* entry : GroupFor(caller, job).entries) {
    if (caller.worker.empty() || !entry->worker) visit(entry->worker, entry->verdict);
  }
}

}  // namespace dsec::node
