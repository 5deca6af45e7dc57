#include "model/rewards.h"

#include <algorithm>
#include <cmath>

#include "base/json_text.h"

namespace dsec {
namespace {

using Values = std::vector<JobRewards::Value>;

// To multiples of `step`, and empty if that leaves too many. `values` ascend.
Values RoundedTo(const Values& values, long double step) {
  constexpr long double kLargest = 1.79e308L;
  Values rounded;
  for (const auto& [exact, count] : values) {
    const long double near = step > 0 ? std::round(exact / step) * step : exact;
    // Adding 0 turns -0 into 0.
    const double reward = static_cast<double>(std::clamp(near, -kLargest, kLargest)) + 0;
    if (rounded.empty() || rounded.back().reward != reward) rounded.push_back({reward, 0});
    if (rounded.size() > JobRewards::kMostValues) return {};
    rounded.back().count += count;
  }
  return rounded;
}

Values Condensed(Values values) {
  if (values.empty()) return values;
  std::ranges::sort(values, {}, &JobRewards::Value::reward);
  const double largest = std::max(std::abs(values.front().reward), std::abs(values.back().reward));
  Values rounded = RoundedTo(values, 0);
  constexpr int kDigits = 12;
  for (int place = -kDigits; rounded.empty(); ++place) {
    rounded = RoundedTo(values, std::pow(10.0L, std::floor(std::log10(largest)) + place));
  }
  // JSON's readers need not agree on the last digits, and 0.1 + 0.2 is not worth a bar of its own.
  for (JobRewards::Value& value : rounded) value.reward = Tidy(value.reward);
  return RoundedTo(rounded, 0);
}

}  // namespace

JobRewards SpreadOf(std::vector<double> rewards) {
  JobRewards spread{.graded = std::ssize(rewards)};
  if (rewards.empty()) return spread;
  long double sum = 0;
  for (const double reward : rewards) {
    sum += reward;
    spread.values.push_back({reward, 1});
  }
  spread.mean = static_cast<double>(sum / spread.graded);
  spread.min = std::ranges::min(rewards);
  spread.max = std::ranges::max(rewards);
  spread.values = Condensed(std::move(spread.values));
  return spread;
}

JobRewards Merged(const std::vector<JobRewards>& parts) {
  JobRewards all;
  long double sum = 0;
  for (const JobRewards& part : parts) {
    all.graded += part.graded;
    all.ungraded += part.ungraded;
    for (const auto& [status, count] : part.statuses) all.statuses[status] += count;
    all.values.insert(all.values.end(), part.values.begin(), part.values.end());
    sum += static_cast<long double>(part.mean.value_or(0)) * part.graded;
    if (part.min) all.min = std::min(*part.min, all.min.value_or(*part.min));
    if (part.max) all.max = std::max(*part.max, all.max.value_or(*part.max));
  }
  if (all.graded > 0) all.mean = static_cast<double>(sum / all.graded);
  all.values = Condensed(std::move(all.values));
  return all;
}

}  // namespace dsec
