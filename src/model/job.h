#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "model/caller.h"

namespace dsec {

// Any name is a job, with no sandboxes at first.
struct JobRef {
  Caller caller;
  std::string name;
};

struct JobInfo {
  struct Lease {
    double ttl = 0;
    double expires_in = 0;
    bool lapsed = false;
  };

  std::string name;
  int64_t running = 0;
  int64_t paused = 0;
  int64_t ended = 0;  // And still kept.
  std::optional<Lease> lease;
};

struct JobPause {
  JobInfo job;
  std::string not_reclaimed;  // What will stay in memory and why, for people.
};

}  // namespace dsec
