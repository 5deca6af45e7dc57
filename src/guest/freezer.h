#pragma once

#include <memory>
#include <vector>

#include "guest/connection.h"
#include "guest/sandbox.h"

namespace dsec::guest {

// Keeps all commands frozen, and their clock stopped, from a kPause to a kResume and while a
// kFreeze's connection is open. So a server that dies leaves frozen only what it has paused.
class Freezer {
 public:
  explicit Freezer(Sandbox& sandbox) : sandbox_(sandbox) {}

  // Answers once every process stands still, which one that waits in the kernel can delay.
  Result<> Hold(std::shared_ptr<Connection> connection);
  // Answers likewise, but soon in any case.
  Result<> Pause(std::shared_ptr<Connection> connection);
  Result<> Resume();
  void Advance(Poller& poller);

 private:
  struct Question {
    std::shared_ptr<Connection> connection;
    double answer_by = kNever;
  };

  Result<> Freeze();
  Result<> ThawIfFree();

  Sandbox& sandbox_;
  std::vector<std::shared_ptr<Connection>> holders_;
  std::vector<Question> unanswered_;
  double asked_at_ = 0;
  bool paused_ = false;
  bool frozen_ = false;
};

}  // namespace dsec::guest
