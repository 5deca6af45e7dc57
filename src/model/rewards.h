#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace dsec {

// The last verdicts of a job's sandboxes.
struct JobRewards {
  struct Value {
    double reward = 0;
    int64_t count = 0;
  };
  static constexpr size_t kMostValues = 200;

  int64_t graded = 0;  // Those with a reward.
  int64_t ungraded = 0;
  std::optional<double> mean;  // Unset if none is graded, like the next two.
  std::optional<double> min;
  std::optional<double> max;
  std::map<std::string, int64_t> statuses;
  std::vector<Value> values;  // Ascending, and rounded until there are at most kMostValues.
};

// All but `ungraded` and `statuses`.
JobRewards SpreadOf(std::vector<double> rewards);
// Of parts that share no sandbox.
JobRewards Merged(const std::vector<JobRewards>& parts);

}  // namespace dsec
