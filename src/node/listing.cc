#include <algorithm>

#include "node/sandboxes.h"
#include "node/worker_keys.h"

// The part of Sandboxes that lists them. A page reads no file or record of those beyond it.
namespace dsec::node {
namespace {

// A ListPlace that copies no id.
using PlaceView = std::pair<int64_t, std::string_view>;

PlaceView PlaceViewOf(const SandboxInfo& info) {
  return {PlaceInList(info.created_at, "").first, info.id};
}

bool ComesFirst(const SandboxFilter& filter, const PlaceView& a, const PlaceView& b) {
  return filter.newest_first ? b < a : a < b;
}

bool Matches(const SandboxInfo& info, const Caller& caller, const SandboxFilter& filter) {
  return (filter.include_ended || info.state <= SandboxState::kPaused) &&
         (filter.job.empty() || filter.job == info.job) && MaySee(caller, info) &&
         PassesOutcome(filter, info.state, info.verdict) &&
         std::ranges::includes(info.labels, filter.labels) &&
         (!filter.after || ComesFirst(filter, *filter.after, PlaceViewOf(info)));
}

}  // namespace

std::vector<SandboxInfo> Sandboxes::ListLive(const Caller& caller, const SandboxFilter& filter) {
  std::vector<std::pair<PlaceView, Sandbox*>> heap;
  for (const auto& [id, sandbox] : live_) {
    const SandboxInfo& info = sandbox->record.info;
    if (Matches(info, caller, filter)) heap.emplace_back(PlaceViewOf(info), sandbox.get());
  }
  const auto later = [&](const auto& a, const auto& b) {
    return ComesFirst(filter, b.first, a.first);
  };
  std::ranges::make_heap(heap, later);
  std::vector<SandboxInfo> page;
  for (; !heap.empty() && page.size() < filter.limit; heap.pop_back()) {
    std::ranges::pop_heap(heap, later);
    Sandbox& sandbox = *heap.back().second;
    NoticeIfLost(sandbox);
    if (Matches(sandbox.record.info, caller, filter)) page.push_back(sandbox.record.info);
  }
  return page;
}

// The live ones first, so that one that ends meanwhile is found twice, and never missed.
Task<std::vector<SandboxInfo>> Sandboxes::List(Caller caller, SandboxFilter filter) {
  if (!filter.include_ended) co_return ListLive(caller, filter);
  DSEC_CO_TRY(co_await ended_.Update(caller.project));
  std::vector<SandboxInfo> live = ListLive(caller, filter);
  std::vector<SandboxInfo> page;
  auto next_live = live.begin();
  constexpr int kReadsInATurn = 256;
  for (int reads = 1; page.size() < filter.limit; ++reads) {
    const std::optional<ListPlace> ended = ended_.Next(caller, filter);
    const auto takes_live = [&] {
      return next_live != live.end() && page.size() < filter.limit &&
             (!ended || ComesFirst(filter, PlaceViewOf(*next_live), *ended));
    };
    while (takes_live()) page.push_back(std::move(*next_live++));
    if (!ended || page.size() == filter.limit) break;
    if (next_live != live.end() && next_live->id == ended->second) ++next_live;
    const StateStore::Key key{caller.project, kEnded, ended->second};
    DSEC_CO_LET(const std::optional<std::string> stored, co_await host_.store.Get(key));
    if (stored) {
      DSEC_CO_LET(Record record, DecodeRecord(*stored));
      // An id is used again once its record has expired.
      if (PlaceViewOf(record.info) == PlaceView(*ended) && Matches(record.info, caller, filter))
        page.push_back(std::move(record.info));
    }
    filter.after = ended;
    if (reads % kReadsInATurn == 0) co_await Sleep(0);
  }
  co_return page;
}

}  // namespace dsec::node
