#pragma once

#include <optional>

#include "base/fd.h"
#include "base/message.h"
#include "machine/protocol.h"

namespace dsec::machine {

// Counts how often the workload meets the limits that the machine's own kernel holds it to.
class LimitWatch {
 public:
  LimitWatch() = default;
  // `work` is the workload's cgroup.
  explicit LimitWatch(const Fd& work);

  // Frame::kHits, if there are new ones. `disk` is closed in a system of its own.
  std::optional<Message> News(const Fd& disk);

 private:
  Fd memory_;
  Fd tasks_;
  Hits told_{};
  bool full_ = false;
};

}  // namespace dsec::machine
