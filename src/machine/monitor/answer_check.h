#pragma once

#include <array>
#include <optional>

#include "wire/protocol.h"

namespace dsec::machine {

// Holds a guest's answers to what its request allows, in kind, order and size. The node takes an
// impossible answer for the platform's fault, and so must never get one from a machine.
class AnswerCheck {
 public:
  AnswerCheck(const Message& request, int64_t max_output);

  // Returns what may be passed on, with only its known parts. Of a kResult, that is left to the
  // caller. A kError's code becomes one that does not blame the platform.
  Result<Message> Admit(const Message& answer);
  bool Complete() const { return complete_; }
  bool Opened() const { return !opening_; }
  // Some of what repeats has come.
  bool Underway() const { return repeats_ > 0; }

 private:
  Result<> Count(const Message& answer);

  std::optional<wire::Kind> opening_;
  std::optional<wire::Kind> repeated_;
  wire::Kind closing_ = wire::Kind::kOk;
  int64_t most_bytes_ = INT64_MAX;  // Of each stream.
  std::array<int64_t, 2> bytes_{};
  int64_t repeats_ = 0;
  bool complete_ = false;
};

}  // namespace dsec::machine
