#include "model/rewards.h"

#include <gtest/gtest.h>

#include <cmath>

namespace dsec {
namespace {

int64_t Counted(const JobRewards& rewards) {
  int64_t count = 0;
  for (const JobRewards::Value& value : rewards.values) count += value.count;
  return count;
}

std::vector<double> Steps(int count, double from, double step) {
  std::vector<double> rewards(count);
  for (int i = 0; i < count; ++i) rewards[i] = from + (i * step);
  return rewards;
}

TEST(RewardsTest, FewValuesStayAsTheyAre) {
  const JobRewards rewards = SpreadOf({0.1 + 0.2, 1e-30, 0.3, -0.0, 0});
  ASSERT_EQ(rewards.values.size(), 3);
  EXPECT_FALSE(std::signbit(rewards.values[0].reward));
  EXPECT_EQ(rewards.values[1].reward, 1e-30);
  EXPECT_EQ(rewards.values[2].count, 2);
}

TEST(RewardsTest, ManyAreRoundedNoFurtherThanNeeded) {
  const JobRewards rewards = SpreadOf(Steps(10'000, 0, 1e-4));
  ASSERT_EQ(rewards.values.size(), 101);
  EXPECT_EQ(rewards.values[7].reward, 0.07);
  EXPECT_EQ(Counted(rewards), 10'000);
  EXPECT_DOUBLE_EQ(rewards.max.value_or(0), 0.9999);
}

TEST(RewardsTest, ExtremesStayFinite) {
  for (const double step : {1.797e305, 5e-324}) {
    const JobRewards rewards = SpreadOf(Steps(1001, 0, step));
    EXPECT_LE(rewards.values.size(), JobRewards::kMostValues);
    EXPECT_EQ(Counted(rewards), 1001);
    EXPECT_TRUE(std::isfinite(rewards.values.back().reward));
    EXPECT_TRUE(std::isfinite(rewards.mean.value_or(NAN)));
  }
}

TEST(RewardsTest, MergingWeighsTheMeansAndRoundsAgain) {
  const JobRewards all =
      Merged({SpreadOf(Steps(100, 0, 1)), SpreadOf({}), SpreadOf(Steps(200, 100, 1))});
  EXPECT_EQ(all.graded, 300);
  EXPECT_EQ(all.mean, 149.5);
  EXPECT_EQ(all.min, 0);
  EXPECT_EQ(all.max, 299);
  EXPECT_EQ(all.values.size(), 31);
  EXPECT_EQ(Counted(all), 300);
  EXPECT_EQ(Merged({SpreadOf({})}).mean, std::nullopt);
}

}  // namespace
}  // namespace dsec
