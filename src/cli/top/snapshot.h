#pragma once

#include <string>

#include "cli/client/client.h"

namespace dsec::cli::top {

// The span of the rates and counts that are shown.
inline constexpr int kWindowSeconds = 60;

struct Question {
  std::string job;  // Empty for all.
  bool by_memory = false;
  size_t limit = 0;
};

// The server's answers at one moment. Only the usage is needed for there to be one.
struct Snapshot {
  std::string project;
  double taken_at = 0;  // By the server's clock, as far as that is known.
  double lead = 0;      // Of that clock over ours.
  Json usage;
  Result<Json> activity;
  Result<Json> nodes;
};

// `lead` is that of the last one.
Result<Snapshot> TakeSnapshot(Client& client, const Question& question, double lead);

}  // namespace dsec::cli::top
