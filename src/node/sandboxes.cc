#include "node/sandboxes.h"

#include <fmt/format.h>

#include "base/clock.h"
#include "base/json_text.h"
#include "base/log.h"
#include "metrics/catalog.h"
#include "node/pausing.h"
#include "node/worker_keys.h"

namespace dsec::node {
namespace {

constexpr const char* kGuestGone = "its guest was killed, or the host restarted";

}  // namespace

Sandboxes::Sandboxes(Loop& loop, Backend& backend, Egress& egress, ImageService& images,
                     StateStore& store, Settings settings)
    : host_{loop, backend, egress, store, std::move(settings)},
      images_(images),
      places_("a place within node.max_sandboxes", host_.settings.node.max_sandboxes,
              host_.settings.node.max_queued_creates),
      gathering_("places within node.max_sandboxes", 1, host_.settings.node.max_queued_creates) {
  host_.on_lost = [this](Sandbox& sandbox) { EndSoon(sandbox, SandboxState::kLost, kGuestGone); };
  host_.on_deadlines_moved = [this](Sandbox& sandbox) { Schedule(sandbox); };
  host_.on_changed = [this](Sandbox& sandbox) { SettleSoon(sandbox); };
}

std::string Sandboxes::JournalPath(const std::string& id) const {
  return host_.settings.server.data_dir + "/journals/" + id;
}

std::string Sandboxes::DraftPath(const std::string& id) const {
  return host_.settings.server.data_dir + "/starting/" + id;
}

std::shared_ptr<Sandbox> Sandboxes::Admit(Record record, Place place) {
  Journal journal(JournalPath(record.info.id), host_.settings.node.journal_mb << 20, host_.workers);
  auto sandbox = std::make_shared<Sandbox>(Sandbox{.host = host_,
                                                   .record = std::move(record),
                                                   .journal = std::move(journal),
                                                   .place = std::move(place),
                                                   .idle_since = SteadyTime(),
                                                   .paused_since = SteadyTime()});
  if (sandbox->place.ticket) sandbox->place.ticket->box = sandbox;
  if (Alive(*sandbox) && !sandbox->record.key_hash.empty())
    workers_[sandbox->record.key_hash] = sandbox;
  return sandbox;
}

void Sandboxes::Count(Sandbox& sandbox) {
  if (std::exchange(sandbox.counted, Alive(sandbox)) == Alive(sandbox)) return;
  const SandboxInfo& info = sandbox.record.info;
  const Holding& left = held_[info.project].Add(Holding::Of(info.limits), sandbox.counted ? 1 : -1);
  if (left.sandboxes == 0) held_.erase(info.project);
}

std::shared_ptr<Sandbox> Sandboxes::Live(const SandboxRef& ref) const {
  const auto found = live_.find(ref.id);
  return found != live_.end() && MaySee(ref.caller, found->second->record.info) ? found->second
                                                                                : nullptr;
}

std::vector<std::shared_ptr<Sandbox>> Sandboxes::Visible(const Caller& caller) const {
  std::vector<std::shared_ptr<Sandbox>> visible;
  for (const auto& [id, sandbox] : live_) {
    if (Alive(*sandbox) && MaySee(caller, sandbox->record.info)) visible.push_back(sandbox);
  }
  return visible;
}

void Sandboxes::VisitListed(
    const Caller& caller, const std::function<void(const std::shared_ptr<Sandbox>&)>& visit) const {
  for (const auto& [id, sandbox] : live_) {
    if (MaySee(caller, sandbox->record.info)) visit(sandbox);
  }
}

std::vector<std::string> Sandboxes::LiveIds() const {
  std::vector<std::string> ids;
  for (const auto& [id, sandbox] : live_) {
    if (Alive(*sandbox)) ids.push_back(id);
  }
  return ids;
}

std::string Sandboxes::ProjectOf(const std::string& id) const {
  const auto found = live_.find(id);
  return found != live_.end() && Alive(*found->second) ? found->second->record.info.project : "";
}

std::optional<Caller> Sandboxes::FindWorker(std::string_view key) {
  const auto found = workers_.find(HashOfWorkerKey(key));
  const std::shared_ptr<Sandbox> worker = found != workers_.end() ? found->second.lock() : nullptr;
  if (!worker) return std::nullopt;
  const Use it_is_not_idle(worker);
  const SandboxInfo& info = worker->record.info;
  return Caller{.project = info.project, .worker = info.id, .job = info.job};
}

Task<std::optional<Record>> Sandboxes::Find(SandboxRef ref) {
  if (const auto sandbox = Live(ref)) {
    NoticeIfLost(*sandbox);
    co_return sandbox->record;
  }
  const StateStore::Key key{ref.caller.project, kEnded, ref.id};
  DSEC_CO_LET(const std::optional<std::string> stored, co_await host_.store.Get(key));
  if (!stored) co_return std::nullopt;
  DSEC_CO_LET(Record record, DecodeRecord(*stored));
  if (!MaySee(ref.caller, record.info)) co_return std::nullopt;
  co_return record;
}

Failure Sandboxes::NoSuchSandbox(const std::string& id) {
  return Fail(Code::kNotFound, fmt::format("there is no sandbox \"{:.64}\"", id));
}

Task<SandboxInfo> Sandboxes::Get(SandboxRef ref) {
  DSEC_CO_LET(std::optional<Record> record, co_await Find(ref));
  if (!record) co_return NoSuchSandbox(ref.id);
  co_return std::move(record->info);
}

Task<> Sandboxes::Lose(std::string id, std::string reason) {
  std::vector<std::shared_ptr<Sandbox>> ending;
  for (const auto& [listed, sandbox] : live_) {
    if (!id.empty() && listed != id) continue;
    if (Alive(*sandbox)) Mark(*sandbox, SandboxState::kLost, reason);
    ending.push_back(sandbox);
  }
  Result<> outcome;
  for (const std::shared_ptr<Sandbox>& sandbox : ending) {
    Result<> settled = co_await Settle(sandbox);
    if (outcome) outcome = std::move(settled);
  }
  co_return outcome;
}

Task<SandboxInfo> Sandboxes::Stop(SandboxRef ref) {
  const std::shared_ptr<Sandbox> sandbox = Live(ref);
  if (!sandbox) co_return co_await Get(ref);
  NoticeIfLost(*sandbox);
  if (Alive(*sandbox)) Mark(*sandbox, SandboxState::kStopped, "the caller stopped it");
  DSEC_CO_TRY(co_await Settle(sandbox));
  co_return sandbox->record.info;
}

Task<std::shared_ptr<Sandbox>> Sandboxes::Recall(SandboxRef ref) {
  if (std::shared_ptr<Sandbox> sandbox = Live(ref)) co_return sandbox;
  DSEC_CO_LET(std::optional<Record> record, co_await Find(ref));
  if (std::shared_ptr<Sandbox> sandbox = Live(ref)) co_return sandbox;  // Created meanwhile.
  if (!record) co_return NoSuchSandbox(ref.id);
  std::shared_ptr<Sandbox> ended = Admit(std::move(*record), {{nullptr, nullptr}});
  ended->journal.Close();
  ended->secrets.emplace();
  co_return ended;
}

Task<std::shared_ptr<Sandbox>> Sandboxes::Look(SandboxRef ref) {
  DSEC_CO_LET(std::shared_ptr<Sandbox> sandbox, co_await Recall(std::move(ref)));
  NoticeIfLost(*sandbox);
  if (!Alive(*sandbox)) co_return Ended(sandbox->record.info);
  co_return sandbox;
}

Task<Use> Sandboxes::EnterOrRecall(SandboxRef ref) {
  std::shared_ptr<Sandbox> sandbox = Live(ref);
  if (!sandbox) {
    DSEC_CO_LET(sandbox, co_await Recall(ref));
  }
  const auto worker = live_.find(ref.caller.worker);
  const Use use(sandbox, !ref.caller.worker.empty(),
                worker != live_.end() ? worker->second : nullptr);
  Wake(*sandbox);
  if (Paused(*sandbox)) DSEC_CO_TRY(co_await Resume(sandbox));
  co_return use;
}

Task<Use> Sandboxes::Enter(SandboxRef ref) {
  DSEC_CO_LET(const Use use, co_await EnterOrRecall(std::move(ref)));
  if (!Alive(*use)) co_return Ended(use->record.info);
  co_return use;
}

void Sandboxes::Mark(Sandbox& sandbox, SandboxState state, std::string reason) {
  SandboxInfo& info = sandbox.record.info;
  info.state = state;
  info.reason = std::move(reason);
  if (sandbox.counted) metrics::All().sandboxes_ended.Add({NameOf(state)});
  Count(sandbox);
  info.ended_at = Tidy(WallTime());
  info.paused_at.reset();
  info.paused_by.reset();
  sandbox.journal.Close();
  workers_.erase(sandbox.record.key_hash);
  if (sandbox.reclaiming != nullptr) sandbox.reclaiming->cancelled = true;
  const auto write = state == SandboxState::kLost ? log::Warning : log::Info;
  write(NameOf(state), {{"sandbox", info.id}, {"reason", info.reason}});
}

Task<> Sandboxes::Settle(std::shared_ptr<Sandbox> sandbox) {
  const auto listed = live_.find(sandbox->record.info.id);
  if (listed == live_.end() || listed->second != sandbox) co_return Ok();
  Task<> step = Alive(*sandbox) ? Remember(*sandbox) : Bury(sandbox);
  const Result<> settled = co_await std::move(step);
  if (settled) co_return Ok();
  unsettled_.insert(sandbox);
  if (!std::exchange(settling_, true)) host_.loop.Start("store records", KeepSettling());
  co_return settled;
}

// One that is still being created is its maker's to store or remove.
void Sandboxes::SettleSoon(const Sandbox& sandbox) {
  if (const auto found = live_.find(sandbox.record.info.id); found != live_.end()) {
    host_.loop.Start("store a record", Settle(found->second));
  }
}

Task<> Sandboxes::KeepSettling() {
  constexpr double kLongestPause = 30;
  for (double pause = 0.5; !unsettled_.empty(); pause = std::min(2 * pause, kLongestPause)) {
    co_await Sleep(pause);
    const auto again = std::exchange(unsettled_, {});
    Result<> outcome;
    for (const std::shared_ptr<Sandbox>& sandbox : again) {
      Result<> settled = co_await Settle(sandbox);
      if (outcome) outcome = std::move(settled);
      co_await Sleep(0);
    }
    log::IfFailed("store a record", outcome);
  }
  settling_ = false;
  co_return Ok();
}

// Safe to repeat.
Task<> Sandboxes::Bury(std::shared_ptr<Sandbox> sandbox) {
  const SandboxInfo& info = sandbox->record.info;
  const StateStore::Key ended = KeyOf(info, kEnded);
  const StateStore::Key live = KeyOf(info, kLive);
  for (const std::shared_ptr<Sandbox>& grader : sandbox->graders) {
    if (grader && Alive(*grader)) Abandon(*grader);
  }
  const Result<bool> gathered = co_await GatherEvents(*sandbox, true);
  if (!gathered) log::IfFailed("gather a sandbox's events", Fail(gathered.error()));
  log::IfFailed("move a new journal", sandbox->journal.StartListing());
  sandbox->record.had_journal |= ended_journals_.Keep(info.id) > 0;
  const Result<> recorded = co_await host_.store.Put(ended, EncodeRecord(sandbox->record),
                                                     host_.settings.node.keep_ended);
  // Even without the record: on a full disk, stopping sandboxes is how room is made.
  DSEC_CO_TRY(host_.backend.Stop(sandbox->record.handle));
  sandbox->place.pass.reset();
  sandbox->place.ticket.reset();
  DSEC_CO_TRY(Result<>(recorded));
  DSEC_CO_TRY(co_await host_.store.Delete(live));
  live_.erase(info.id);
  ended_.Add(info);
  co_return Ok();
}

void Sandboxes::EndSoon(Sandbox& sandbox, SandboxState state, std::string reason) {
  Mark(sandbox, state, std::move(reason));
  SettleSoon(sandbox);
}

void Sandboxes::NoticeIfLost(Sandbox& sandbox) {
  if (Alive(sandbox) && !host_.backend.Alive(sandbox.record.handle)) host_.on_lost(sandbox);
}

}  // namespace dsec::node
