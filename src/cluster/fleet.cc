#include "cluster/fleet.h"

#include "base/clock.h"
#include "base/fan_out.h"
#include "base/log.h"
#include "cluster/placement.h"
#include "cluster/rights.h"

namespace dsec::cluster {
namespace {

constexpr double kWatchPeriod = 1;

Task<bool> ProbeAnyhow(std::shared_ptr<Peer> peer) {
  std::ignore = co_await peer->Probe();  // Its last report stands.
  co_return true;
}

Task<> ProbeAll(Loop& loop, const Peers& peers) {
  const IndexedWork probe = [&](size_t index) { return ProbeAnyhow(peers[index]); };
  co_return co_await FanOut(loop, peers.size(), INT32_MAX, probe);
}

Task<> RefreshAndTell(Directory& directory, std::shared_ptr<Condition> done) {
  std::ignore = co_await directory.Refresh();  // Watch reports an outage.
  done->NotifyAll();
  co_return Ok();
}

Result<Member> MemberNamed(const View& view, const Caller& caller, const std::string& name) {
  DSEC_TRY(KeyOfCaller(view, caller));
  if (const Member* member = view.FindMember(name); member != nullptr && !member->hidden)
    return *member;
  return Fail(Code::kNotFound, fmt::format("there is no node \"{:.64}\"", name));
}

std::string_view StateOf(const Peer& peer, bool own) {
  if (peer.GetMember().lost) return "lost";
  if (!own && (!peer.leased || peer.IsSuspect() || peer.GetMember().pending)) return "away";
  return peer.GetMember().draining ? "draining" : "ready";
}

}  // namespace

Fleet::Fleet(Loop& loop, Directory& directory, StateStore& store,
             std::shared_ptr<const http::Tls> tls, Reporter* own, ClusterSettings settings)
    : loop_(loop),
      directory_(directory),
      store_(store),
      tls_(std::move(tls)),
      own_(own),
      settings_(std::move(settings)) {}

void Fleet::FollowDirectory() {
  if (followed_ == directory_.Current()) return;
  followed_ = directory_.Current();
  std::erase_if(peers_,
                [&](const auto& named) { return !followed_->members.contains(named.first); });
  present_.clear();
  for (const auto& [name, member] : followed_->members) {
    std::shared_ptr<Peer>& peer = peers_[name];
    if (!peer) peer = std::make_shared<Peer>(loop_, tls_, settings_.lease_ttl);
    peer->SetMember(member);
    if (member.IsPresent()) present_.push_back(peer);
  }
}

const Peers& Fleet::Present() {
  FollowDirectory();
  return present_;
}

std::shared_ptr<Peer> Fleet::Find(std::string_view name) {
  FollowDirectory();
  const auto found = peers_.find(name);
  return found != peers_.end() ? found->second : nullptr;
}

Task<std::shared_ptr<Peer>> Fleet::Seek(std::string name) {
  std::shared_ptr<Peer> peer = Find(name);
  if (peer && !peer->GetMember().lost) co_return peer;
  // It may just have joined, or come back.
  DSEC_CO_TRY(co_await directory_.Refresh());
  co_return Find(name);
}

Task<> Fleet::Read() {
  Result<std::vector<StateStore::Record>> reports = co_await store_.List("", kReportKind);
  // Afterwards, so that it has every node that has reported.
  if (reports) {
    const Result<> refreshed = co_await directory_.Refresh();
    if (!refreshed) reports = Fail(refreshed.error());
  }
  FollowDirectory();
  fresh_ = true;
  for (const auto& [name, peer] : peers_) {
    // A lapse counts from when it is first seen, and none is seen while etcd is away.
    if (!reports || std::exchange(peer->leased, false)) peer->leased_at = SteadyTime();
  }
  if (!reports) co_return Fail(reports.error());
  for (StateStore::Record& record : *reports) {
    const std::shared_ptr<Peer> peer = Find(record.key.name);
    const Result<Message> report = Message::Parse(std::move(record.value));
    if (!peer || !report) continue;
    // One that has started anew is given another try.
    if (peer->standing.Update(*report)) peer->Acquit();
    peer->leased = true;
  }
  co_return Ok();
}

Task<> Fleet::Count() {
  Peers others = Present();
  std::erase_if(others, [&](const auto& peer) { return IsOwn(*peer) || peer->IsSuspect(); });
  co_return co_await ProbeAll(loop_, others);
}

boost::asio::awaitable<void> Fleet::Freshen() {
  constexpr double kInterest = 60;
  wanted_until_ = SteadyTime() + kInterest;
  if (!fresh_ && tls_) std::ignore = co_await ReadReports();  // Watch reports an outage.
}

boost::asio::awaitable<bool> Fleet::Glance() {
  constexpr double kLongestWait = 0.5;
  if (!tls_) co_return true;  // Alone, it makes every change itself.
  if (!store_answers_) co_return false;
  const auto done = std::make_shared<Condition>();
  loop_.Start("refresh the directory", RefreshAndTell(directory_, done));
  co_return co_await done->Wait(kLongestWait);
}

Task<> Fleet::LookForNewcomers() {
  co_await Freshen();
  if (Present().empty()) co_return co_await LookForRoom();
  const bool refreshed = co_await Glance();
  if (refreshed) co_return Ok();
  // The nodes may know what this process cannot read.
  DSEC_CO_TRY(co_await Recount());
  const auto knows_more = [&](const auto& peer) {
    return peer->epoch > directory_.Current()->epoch;
  };
  if (std::ranges::any_of(Present(), knows_more)) co_return co_await directory_.Refresh();
  co_return Ok();
}

Task<> Fleet::LookForRoom() {
  if (!store_answers_) co_return Ok();
  const Result<> read = co_await ReadReports();  // Watch reports an outage.
  if (!read || own_ != nullptr) co_return Ok();
  Peers applicants;
  for (const auto& [name, peer] : peers_) {
    if (peer->GetMember().pending && peer->leased && !peer->IsSuspect()) applicants.push_back(peer);
  }
  DSEC_CO_TRY(co_await ProbeAll(loop_, applicants));
  co_return co_await Judge();
}

Task<> Fleet::Watch() {
  constexpr size_t kIdleConnections = 2048;
  while (true) {
    co_await Sleep(kWatchPeriod);
    const bool wanted = own_ == nullptr || SteadyTime() < wanted_until_;
    FollowDirectory();
    for (const auto& [name, peer] : peers_) {
      peer->Trim(wanted ? std::max<size_t>(kIdleConnections / (present_.size() + 1), 2) : 0);
      const bool doubtful = peer->IsSuspect() || !peer->leased || peer->GetMember().pending;
      if (wanted && doubtful && !peer->GetMember().lost) peer->ProbeSoon();
    }
    fresh_ = fresh_ && wanted;
    Task<> reading = wanted ? ReadReports() : directory_.Refresh();
    const Result<> read = co_await std::move(reading);
    if (store_answers_ && !read)
      log::Warning("etcd_unavailable", {{"error", read.error().message}});
    if (!store_answers_ && read) log::Info("etcd_available");
    store_answers_ = read.has_value();
    if (!store_answers_ || own_ != nullptr) continue;
    const Result<> judged = co_await Judge();
    log::IfFailed("admit nodes, or declare them lost", judged);
  }
}

bool Fleet::IsGone(const Peer& peer) const {
  constexpr double kRecently = 5;
  const double now = SteadyTime();
  return !peer.GetMember().lost && !peer.leased && peer.IsSuspect() &&
         now - peer.FailedAt() < kRecently &&
         now - std::max(peer.leased_at, peer.HeardAt()) > settings_.lost_after;
}

Directory::Edit Fleet::NextVerdict(const View& view) {
  FollowDirectory();
  for (const auto& [name, peer] : peers_) {
    Member member = peer->GetMember();
    const bool reached =
        member.pending && peer->leased && !peer->IsSuspect() && peer->epoch >= member.since;
    if (!reached && !IsGone(*peer)) continue;
    member.since = view.revision + 1;
    member.pending = false;
    member.lost = !reached;
    return {{Stored(member)}, {reached ? "node.admit" : "node.lost", kRootProject, name}};
  }
  return {};
}

Task<> Fleet::Judge() {
  const Caller platform = Platform();
  const Directory::Editor editor = [this](const View& view) { return NextVerdict(view); };
  while (!NextVerdict(*directory_.Current()).changes.empty()) {
    DSEC_CO_TRY(co_await directory_.Change(platform, editor));
  }
  co_return Ok();
}

Holding Fleet::Within(std::string_view project) {
  Holding sum;
  for (const std::shared_ptr<Peer>& peer : Present()) {
    if (!IsOwn(*peer)) sum.Add(peer->standing.Within(project));
  }
  if (own_ == nullptr) return sum;
  for (const auto& [name, holding] : own_->Node().Held()) {
    if (IsInProject(name, project)) sum.Add(holding);
  }
  return sum;
}

std::vector<NodeInfo> Fleet::Describe() {
  FollowDirectory();
  std::vector<NodeInfo> nodes;
  for (const auto& [name, peer] : peers_) {
    if (peer->GetMember().hidden) continue;
    if (IsOwn(*peer)) peer->standing.Update(own_->Whole());
    const bool lost = peer->GetMember().lost;
    nodes.push_back({peer->GetMember(), StateOf(*peer, IsOwn(*peer)), peer->standing.offer,
                     lost ? 0 : peer->standing.load.sandboxes, lost ? 0 : Fullness(*peer)});
  }
  return nodes;
}

Task<NodeInfo> Fleet::Drain(Caller caller, std::string name, bool draining) {
  const Directory::Editor editor = [&](const View& view) -> Result<Directory::Edit> {
    DSEC_LET(Member member, MemberNamed(view, caller, name));
    if (std::exchange(member.draining, draining) == draining) return {};
    return Directory::Edit{{Stored(member)},
                           {draining ? "node.drain" : "node.undrain", kRootProject, name}};
  };
  DSEC_CO_TRY(co_await directory_.Change(caller, editor));
  for (NodeInfo& node : Describe()) {
    if (node.member.name == name) co_return std::move(node);
  }
  co_return Fail(Code::kNotFound, "node " + name + " has just been removed");
}

Task<> Fleet::Forget(Caller caller, std::string name) {
  const Directory::Editor editor = [&](const View& view) -> Result<Directory::Edit> {
    DSEC_LET(Member member, MemberNamed(view, caller, name));
    if (!member.lost) {
      return Fail(Code::kConflict, "node " + name + " is not lost: drain it, stop it, and wait");
    }
    member.hidden = true;
    return Directory::Edit{{Stored(member)}, {"node.remove", kRootProject, name}};
  };
  co_return co_await directory_.Change(caller, editor);
}

}  // namespace dsec::cluster
