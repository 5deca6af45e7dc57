#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>

#include "base/message.h"
#include "guest/meter.h"
#include "guest/poller.h"

namespace dsec::machine {

// The host's own account of a machine's commands. Whatever could make a result the platform's fault
// is measured here, since root in the machine can have the guest say anything.
class Runs {
 public:
  // Of those in the background, which a guest forgets without a word.
  static constexpr size_t kMostRemembered = 50'000;

  explicit Runs(guest::Meter& meter) : meter_(meter) {}

  // For a kStart. A repeat changes nothing.
  void Begin(const Message& start);
  // The node has stored its answer. One in the background has more to come, unless `for_good`.
  void Forget(const std::string& id, bool for_good);

  bool Knows(const std::string& id) const { return runs_.contains(id); }
  // When its timeout has passed at the latest, on the meter's clock.
  double Deadline(const std::string& id) const;
  bool ForegroundRunning() const;
  // A kResult with the guest's word on how it ended, and the host's on all else. A kError if
  // the host may have forgotten its part.
  Message Complete(const std::string& id, const Message& claimed);

  // The machine has been reset, which ended all that ran.
  void LoseAll();
  bool Lost(const std::string& id) const;

  void Advance(guest::Poller& poller);
  // The share of the time since `start` in which the host kept the machine waiting.
  double StallSince(const guest::Meter::Reading& start);

 private:
  using Reading = guest::Meter::Reading;
  struct Run {
    Reading start;
    double timeout = guest::kNever;
    double deadline = guest::kNever;
    std::string shell;
    bool background = false;
    bool attended = false;  // It may wait for its caller.
    bool lost = false;
    std::optional<Reading> overdue;  // As its deadline passed.
    std::optional<Message> result;
  };

  void ForgetOldest();
  Message Judge(const Run& run, const Message& claimed);

  guest::Meter& meter_;
  std::map<std::string, Run> runs_;
  std::multimap<double, std::string> deadlines_;
  std::deque<std::string> background_;  // Oldest first.
  bool forgetful_ = false;
};

}  // namespace dsec::machine
