#pragma once

#include <deque>
#include <functional>
#include <string>
#include <unordered_map>

#include "base/loop.h"
#include "model/settings.h"

namespace dsec::node {

// Removes the journals of ended sandboxes, oldest first: after node.keep_ended, or sooner to stay
// within node.ended_journals_mb. A journal's modification time is when its sandbox ended.
class EndedJournals {
 public:
  EndedJournals(std::string folder, const NodeSettings& settings, Workers& workers)
      : folder_(std::move(folder)), settings_(settings), workers_(workers) {}

  // Takes over those that an earlier server left, and then runs for ever.
  Task<> Run(std::function<bool(const std::string& id)> is_live);

  // Returns the journal's size; 0 if it has none.
  int64_t Keep(const std::string& id);
  // For an id that a new sandbox has.
  void Forget(const std::string& id) { ended_at_.erase(id); }

 private:
  struct Kept {
    std::string id;
    double ended_at = 0;  // Seconds since 1970.
    int64_t room = 0;
  };

  Result<std::deque<Kept>> Survey() const;
  void Trim();

  std::string folder_;
  const NodeSettings& settings_;
  Workers& workers_;
  std::deque<Kept> kept_;
  std::unordered_map<std::string, double> ended_at_;  // Tells which of `kept_` still hold.
  int64_t room_ = 0;
  Condition first_kept_;
};

}  // namespace dsec::node
