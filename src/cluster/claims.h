#pragma once

#include <bitset>
#include <functional>
#include <optional>
#include <string>

#include "base/turns.h"
#include "cluster/fleet.h"
#include "cluster/slots.h"

namespace dsec::cluster {

// Where a create went. It moves to a later round only once that node can no longer carry it out.
struct Claim {
  std::string node;
  int64_t round = 0;
};

// A node's part in making sure that an op_id gives one sandbox.
//
// The owner of a create's key records which node is to host it, and the host records that too. A
// node that comes to own a slot first gathers both kinds from all the others. By answering, each
// has seen the change, and refuses what the earlier owner still sends its way.
class Claims {
 public:
  struct Request {
    std::string key;
    Claim wanted;         // No node to only look. With a round, to move on from that round.
    bool unsent = false;  // The host has not refused that round, but the asker never sent it.
  };
  // Says whether the node refused the create, and so never will carry out that round.
  using Attempt = std::function<Task<bool>()>;

  // `store` is the node's own.
  Claims(Fleet& fleet, StateStore& store, std::string name, double keep_for);

  // As the owner.
  Task<std::optional<Claim>> Decide(Request request);
  // As the host. Does not call `attempt` for a round that is over, which counts as refused.
  Task<bool> Host(std::string key, int64_t round, std::string owner, const Attempt& attempt);

  // Answers Kind::kHandOver.
  Task<Message> HandOver(const Message& question);
  // Takes over the slots that have come to be this node's. Cheap if there are none.
  Task<> Gather() { return gathering_.Run(); }

 private:
  using Slots = std::bitset<kSlots>;
  struct Entry {
    std::string key;
    Claim claim;
    double expires_at = 0;
    bool shown_again = false;  // The owner has told more than one asker.
    bool refused = false;
  };

  static std::string Encode(const Entry& entry);
  static Result<Entry> Decode(std::string bytes);
  Task<std::optional<Entry>> Read(const char* kind, const std::string& key);
  Task<> Write(const char* kind, const Entry& entry);
  // Fails unless this node is a member and `owner` owns the key.
  Result<> CheckOwner(const std::string& key, const std::string& owner);
  // So that a restart of the server needs no gathering. One of the host may have lost claims.
  Task<> RecallHeld();
  Task<> StoreHeld();
  Task<Message> Collect(std::vector<int64_t> slots);
  Task<> GatherAll();
  Task<bool> GatherFrom(std::shared_ptr<Peer> peer, const Message& question);

  Fleet& fleet_;
  StateStore& store_;
  std::string name_;
  double keep_for_;
  int64_t since_ = 0;  // Of the membership in which it gathered `held_`.
  bool recalled_ = false;
  Slots held_;
  Slots being_gathered_;
  Turns deciding_;
  Turns hosting_;
  SharedWork gathering_{[this] { return GatherAll(); }};
};

}  // namespace dsec::cluster
