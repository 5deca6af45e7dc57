#include "base/clock.h"
#include "base/fan_out.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "node/pausing.h"
#include "node/sandboxes.h"

// The part of Sandboxes that takes over from an earlier server.
namespace dsec::node {
namespace {

constexpr const char* kNode = "node";  // A kind of record in the store.

Task<bool> TryToComplete(std::shared_ptr<Sandbox> sandbox) {
  const Result<> done = co_await CompletePause(sandbox);
  if (Alive(*sandbox)) log::IfFailed("complete a pause", done);
  co_return true;
}

Task<> CompletePauses(Loop& loop, std::vector<std::shared_ptr<Sandbox>> paused) {
  constexpr int kAtOnce = 16;
  const IndexedWork work = [&](size_t index) { return TryToComplete(paused[index]); };
  co_return co_await FanOut(loop, paused.size(), kAtOnce, work);
}

}  // namespace

Task<> Sandboxes::Recover() {
  const StateStore::Key name_key{"default", kNode, "name"};
  DSEC_CO_LET(const std::optional<std::string> name, co_await host_.store.Get(name_key));
  name_ = name.value_or("n" + RandomHex(3));
  if (!name) DSEC_CO_TRY(co_await host_.store.Put(name_key, name_, std::nullopt));

  DSEC_CO_TRY(co_await ForgetUnfinishedForks());
  DSEC_CO_TRY(co_await steward_.Recover());
  DSEC_CO_TRY(MakeDir(AT_FDCWD, JournalPath(""), 0700));
  DSEC_CO_TRY(co_await RecoverRecords());
  DSEC_CO_TRY(RecoverDrafts());
  std::vector<std::shared_ptr<Sandbox>> paused;
  for (const auto& [id, sandbox] : live_) {
    NoticeIfLost(*sandbox);
    RecoverResume(*sandbox);
    Schedule(*sandbox);
    if (Paused(*sandbox)) paused.push_back(sandbox);
  }
  DSEC_CO_TRY(co_await RecoverNetworks());
  DSEC_CO_TRY(host_.troubles.Open(host_.settings.server.data_dir + "/troubles"));
  Loop& loop = host_.loop;
  loop.Start("watch for troubles", host_.troubles.Watch([this] { return !live_.empty(); }));
  loop.Start("expire sandboxes", Expire());
  loop.Start("look after memory", steward_.Run());
  loop.Start("complete pauses", CompletePauses(loop, std::move(paused)));
  loop.Start("expire journals",
             ended_journals_.Run([this](const std::string& id) { return live_.contains(id); }));
  log::Info("recovered", {{"node", name_}, {"sandboxes", std::ssize(live_)}});
  co_return Ok();
}

Result<> Sandboxes::RecoverDrafts() {
  DSEC_TRY(MakeDir(AT_FDCWD, DraftPath(""), 0700));
  DSEC_LET(const auto ids, ListDir(AT_FDCWD, DraftPath("")));
  for (const std::string& id : ids) {
    const std::string draft = DraftPath(id);
    const std::string journal = JournalPath(id);
    // A write that failed can leave an empty draft beside the journal that began later.
    const bool wanted = live_.contains(id) && access(journal.c_str(), F_OK) != 0;
    DSEC_TRY(wanted ? Sys(rename(draft.c_str(), journal.c_str()), "move", draft)
                    : RemoveTree(AT_FDCWD, draft));
  }
  return {};
}

Task<> Sandboxes::RecoverRecords() {
  DSEC_CO_LET(const auto stored, co_await host_.store.List("", kLive));
  Backend::Survivors survivors;
  for (const StateStore::Record& row : stored) {
    DSEC_CO_LET(Record record, DecodeRecord(row.value));
    const StateStore::Key ended_key = KeyOf(record.info, kEnded);
    DSEC_CO_LET(const std::optional<std::string> ended, co_await host_.store.Get(ended_key));
    if (ended) {
      DSEC_CO_TRY(co_await host_.store.Delete(row.key));
      continue;
    }
    survivors[record.handle] = record.layer_digests;
    Place place{places_.Force(), host_.admission.Readmit(record.info, record.launched_at)};
    place.ticket->paused = record.info.state == SandboxState::kPaused;
    Count(*(live_[row.key.name] = Admit(std::move(record), std::move(place))));
  }
  co_return co_await host_.backend.Recover(std::move(survivors));
}

}  // namespace dsec::node
