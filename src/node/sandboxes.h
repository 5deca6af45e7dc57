#pragma once

#include <algorithm>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>

#include "base/turns.h"
#include "model/image.h"
#include "model/sandbox_service.h"
#include "model/state_store.h"
#include "node/ended_index.h"
#include "node/ended_journals.h"
#include "node/sandbox.h"
#include "node/startup.h"
#include "node/steward.h"

namespace dsec::node {

// A node's sandboxes from creation to their end, and their records.
//
// A record is written only when its sandbox is ready, and marked as ended before a stop is
// answered. After a crash, then, whatever has no live record is half made or stopped, and is
// removed.
class Sandboxes {
 public:
  Sandboxes(Loop& loop, Backend& backend, Egress& egress, ImageService& images, StateStore& store,
            Settings settings);

  // Once, before all else. In recovery.cc.
  Task<> Recover();
  Task<> Close() { return steward_.StoreForecasts(); }

  // In creation.cc, like the others that start a sandbox.
  Task<SandboxInfo> Create(Caller caller, SandboxSpec spec);

  Task<SandboxInfo> Get(SandboxRef ref);
  Task<std::vector<SandboxInfo>> List(Caller caller, SandboxFilter filter);  // In listing.cc.
  Task<SandboxInfo> Stop(SandboxRef ref);
  Task<> Lose(std::string id, std::string reason);
  Task<std::vector<SandboxInfo>> Fork(SandboxRef ref, std::string op_id, int count, bool memory);

  // Resumes it if it is paused. Fails if it has ended.
  Task<Use> Enter(SandboxRef ref);
  // The same, but one that has ended is returned too, for what its journal can answer.
  Task<Use> EnterOrRecall(SandboxRef ref);
  // Neither resumes it nor counts as use. Only Recall returns one that has ended.
  Task<std::shared_ptr<Sandbox>> Look(SandboxRef ref);
  Task<std::shared_ptr<Sandbox>> Recall(SandboxRef ref);
  // Null unless it is listed here. It may have just ended.
  std::shared_ptr<Sandbox> Live(const SandboxRef& ref) const;
  // Those that are alive.
  std::vector<std::shared_ptr<Sandbox>> Visible(const Caller& caller) const;
  // With those that have just ended, and are not yet in Kept.
  void VisitListed(const Caller& caller,
                   const std::function<void(const std::shared_ptr<Sandbox>&)>& visit) const;
  EndedIndex& Kept() { return ended_; }
  std::vector<std::string> LiveIds() const;
  std::string ProjectOf(const std::string& id) const;
  std::optional<Caller> FindWorker(std::string_view key);

  Host& GetHost() { return host_; }
  const std::string& Name() const { return name_; }
  const Holdings& Held() const { return held_; }

  // Starts a sandbox that is neither listed nor recorded, and ends with the result, its owner or
  // the server. It needs no place, or a full node could grade nothing.
  Task<std::shared_ptr<const Use>> StartUnlisted(Use owner, Record record, const SandboxSpec& spec,
                                                 const Blueprint& blueprint);

  // In expiry.cc.
  Task<SandboxInfo> SetDeadline(SandboxRef ref, double seconds);

  // In oversight.cc.
  Task<SandboxInfo> SetNetwork(SandboxRef ref, std::vector<std::string> rules);
  Task<SecurityEvents> Events(SandboxRef ref);
  Task<> NoteVerdict(Sandbox& sandbox, const Verdict& verdict);

 private:
  static StateStore::Key KeyOf(const SandboxInfo& info, const char* kind) {
    return {info.project, kind, info.id};
  }

  std::string IdFor(const Caller& caller, const std::string& op_id) const {
    return name_ + CreateKey(caller, op_id);
  }
  // Brings its project's holding up to date with whether it is alive.
  void Count(Sandbox& sandbox);
  std::shared_ptr<Sandbox> Admit(Record record, Place place);
  // By `deadline`, on the steady clock.
  Task<Place> TakePlace(const SandboxInfo& info, double deadline);
  // Fails if the caller is a worker of this node that has ended, so that it leaves nothing behind.
  Result<> CheckWorker(const Caller& caller) const;
  std::string JournalPath(const std::string& id) const;
  // Of the journal of a sandbox that is not published.
  std::string DraftPath(const std::string& id) const;
  Task<> RecoverRecords();
  Result<> RecoverDrafts();
  std::vector<SandboxInfo> ListLive(const Caller& caller, const SandboxFilter& filter);
  Task<std::optional<Record>> Find(SandboxRef ref);
  Task<SandboxInfo> Build(SandboxRef ref, SandboxSpec spec);

  // Starts a sandbox and makes it ready. Once `sandbox` is set, the caller must either Abandon it,
  // or Remember and Publish it.
  Task<> Launch(Record record, Place place, const SandboxSpec& spec, const Blueprint& blueprint,
                std::shared_ptr<Sandbox>& sandbox);
  void Publish(const std::shared_ptr<Sandbox>& sandbox);
  void Abandon(Sandbox& sandbox);
  static Failure NoSuchSandbox(const std::string& id);
  // The failure of a sandbox that nobody has seen, so that another try is safe.
  static Failure Unseen(Error error);

  // In forks.cc.
  Task<std::vector<Place>> TakePlaces(const SandboxInfo& like, size_t count);
  Task<std::vector<SandboxInfo>> Copy(Use original, Caller caller, std::vector<std::string> ids,
                                      std::string request, bool memory);
  Task<> RecordCopies(const std::vector<std::shared_ptr<Sandbox>>& copies);
  Task<> ForgetCopies(StateStore::Record list);
  Task<> ForgetUnfinishedForks();

  // In oversight.cc.
  Task<> RecoverNetworks();
  void WatchRelayFor(const Sandbox& sandbox);
  Task<> WatchRelay();
  // Into its record; false if nothing was new. The `last` time also ends its network.
  Task<bool> GatherEvents(Sandbox& sandbox, bool last);

  // Takes the sandbox out of service at once; Settle completes that.
  void Mark(Sandbox& sandbox, SandboxState state, std::string reason);
  // Stores a listed sandbox's record, or buries it if it has ended. What fails is tried again.
  Task<> Settle(std::shared_ptr<Sandbox> sandbox);
  void SettleSoon(const Sandbox& sandbox);
  Task<> KeepSettling();
  Task<> Bury(std::shared_ptr<Sandbox> sandbox);
  void EndSoon(Sandbox& sandbox, SandboxState state, std::string reason);
  void NoticeIfLost(Sandbox& sandbox);

  // In expiry.cc.
  void Schedule(const Sandbox& sandbox);
  Task<> Expire();
  Task<> PauseAtDeadline(std::shared_ptr<Sandbox> sandbox);
  Task<> RetireIfIdle(std::shared_ptr<Sandbox> sandbox);

  Host host_;
  ImageService& images_;
  Steward steward_{host_};
  EndedJournals ended_journals_{JournalPath(""), host_.settings.node, host_.workers};
  EndedIndex ended_{host_.store, host_.settings.node.keep_ended,
                    [this](const std::string& id) { return live_.contains(id); }};
  std::string name_;
  Gate places_;
  Gate gathering_;
  // Filling a copy's disk is slow, and must leave the backend threads for creates.
  Gate copying_{"a turn to copy", std::clamp<int64_t>(std::ssize(CpuPicker::OwnCpus()), 2, 16),
                INT64_MAX};
  std::unordered_map<std::string, std::shared_ptr<Sandbox>> live_;
  std::unordered_map<std::string, std::weak_ptr<Sandbox>> workers_;  // By their key's hash.
  std::set<std::shared_ptr<Sandbox>> unsettled_;
  bool settling_ = false;
  Holdings held_;
  Turns creating_;
  bool watching_relay_ = false;
  double next_expiry_ = kForever;
  Condition expiry_moved_;
};

}  // namespace dsec::node
