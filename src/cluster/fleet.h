#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "cluster/directory.h"
#include "cluster/peer.h"

namespace dsec::cluster {

struct NodeInfo {
  Member member;
  std::string_view state;  // "ready", "draining", "away" or "lost".
  Offer offer;
  int64_t sandboxes = 0;
  double fullness = 0;
};

// The members, with what they last reported.
class Fleet {
 public:
  // `tls` is null in `dsec serve`, and `own` in a gateway. References and `own` must outlive this.
  Fleet(Loop& loop, Directory& directory, StateStore& store, std::shared_ptr<const http::Tls> tls,
        Reporter* own, ClusterSettings settings);

  Loop& GetLoop() const { return loop_; }
  Directory& GetDirectory() const { return directory_; }
  // Those that are admitted and not lost, by name.
  const Peers& Present();
  // Null for no member.
  std::shared_ptr<Peer> Find(std::string_view name);
  // The same, after asking the store if need be.
  Task<std::shared_ptr<Peer>> Seek(std::string name);

  // Keeps the directory and the reports fresh, for good. A gateway judges nodes too, and a
  // node reads reports only for a while after Freshen.
  Task<> Watch();
  // Before reports are relied on.
  boost::asio::awaitable<void> Freshen();
  // Refreshes the directory if the store is quick to answer, and says whether it was.
  boost::asio::awaitable<bool> Glance();
  // Before an answer that must cover every node.
  Task<> LookForNewcomers();
  // When no node would do: some may have joined or come back since the last look.
  Task<> LookForRoom();
  Task<> ReadReports() { return reading_.Run(); }
  // Asks the nodes themselves, as far as they answer.
  Task<> Recount() { return counting_.Run(); }

  // What a project and those beneath hold.
  Holding Within(std::string_view project);
  std::vector<NodeInfo> Describe();
  // As of Watch's last look.
  bool StoreAnswers() const { return store_answers_; }

  // For the root's admins.
  Task<NodeInfo> Drain(Caller caller, std::string name, bool draining);
  Task<> Forget(Caller caller, std::string name);

 private:
  void FollowDirectory();
  Task<> Read();
  Task<> Count();
  bool IsGone(const Peer& peer) const;
  Directory::Edit NextVerdict(const View& view);
  // Admits the nodes that have answered since they joined, and declares those lost that are gone.
  Task<> Judge();
  bool IsOwn(const Peer& peer) const {
    return own_ != nullptr && own_->Node().Name() == peer.Name();
  }

  Loop& loop_;
  Directory& directory_;
  StateStore& store_;
  std::shared_ptr<const http::Tls> tls_;
  Reporter* own_;
  ClusterSettings settings_;
  std::shared_ptr<const View> followed_;
  std::map<std::string, std::shared_ptr<Peer>, std::less<>> peers_;
  Peers present_;
  double wanted_until_ = 0;
  bool fresh_ = false;
  bool store_answers_ = true;
  SharedWork reading_{[this] { return Read(); }};
  SharedWork counting_{[this] { return Count(); }};
};

}  // namespace dsec::cluster
