#include "node/forecasts.h"

#include <gtest/gtest.h>

#include <set>

#include "node/load.h"

namespace dsec::node {
namespace {

constexpr int64_t kMiB = 1 << 20;

class ForecastsTest : public testing::Test {
 protected:
  Forecasts::Subject Of(const std::string& image, const std::string& job) {
    return forecasts.SubjectOf({.project = "p", .image = image, .job = job});
  }
  void Teach(const Forecasts::Subject& subject, int64_t megabytes, int times = 12) {
    for (int i = 0; i < times; ++i) {
      forecasts.Observe(subject, ++serial, {megabytes * kMiB, 0.25, 3}, true);
    }
  }
  int64_t Cautious(const Forecasts::Subject& subject) const {
    return forecasts.Predict(subject, limits).cautious_memory / kMiB;
  }
  int64_t Learned(const Forecasts::Subject& subject) const {
    return forecasts.Predict(subject, limits).learned.memory / kMiB;
  }

  const Limits limits{.memory_mb = 1024};
  Forecasts forecasts{20};
  uint64_t serial = 0;
};

TEST_F(ForecastsTest, ANewJobIsTakenAtItsLimitUntilItHasBeenCalm) {
  const auto subject = Of("i", "j");
  EXPECT_EQ(Cautious(subject), 1024);
  for (int sandbox = 0; sandbox < 3; ++sandbox) Forecasts::Watch(subject, 100, 104);
  EXPECT_EQ(Cautious(subject), 256);
  forecasts.Observe(subject, 1, {50 * kMiB}, false);
  EXPECT_EQ(Cautious(subject), 1024) << "growth undoes the trust";
  Forecasts::Watch(subject, 104, 124);
  EXPECT_EQ(Cautious(subject), 50);
}

TEST_F(ForecastsTest, TheClosestHistoryWins) {
  Teach(Of("big", "j"), 400);
  Teach(Of("small", "j"), 40);
  EXPECT_EQ(Cautious(Of("small", "j")), 40);
  EXPECT_EQ(Learned(Of("unseen", "j")), 400) << "the job's mean and deviation";
  EXPECT_EQ(Learned(Of("small", "new")), 40);
  EXPECT_EQ(Cautious(Of("small", "new")), 1024);
  EXPECT_EQ(Learned(forecasts.SubjectOf({.project = "other", .image = "big", .job = "j"})), 0);
}

TEST_F(ForecastsTest, YoungSandboxesCanRaiseAForecastButNotLowerIt) {
  const auto subject = Of("i", "j");
  Teach(subject, 100);
  for (int i = 0; i < 50; ++i) forecasts.Observe(subject, ++serial, {kMiB}, false);
  EXPECT_EQ(Learned(subject), 100);
  for (int i = 0; i < 4; ++i) forecasts.Observe(subject, ++serial, {600 * kMiB}, false);
  EXPECT_GT(Learned(subject), 400);
  Teach(subject, 5000, 32);
  EXPECT_EQ(Learned(subject), 1024) << "never past the limit";
}

TEST_F(ForecastsTest, WhatIsStoredGivesTheSameForecast) {
  Teach(Of("i", "j"), 100);
  const auto changes = forecasts.TakeChanges();
  EXPECT_TRUE(forecasts.TakeChanges().empty());
  forecasts = Forecasts(20);
  for (const auto& [name, value] : changes) ASSERT_TRUE(forecasts.Restore(name, value));
  const Forecasts::Forecast forecast = forecasts.Predict(Of("i", "j"), limits);
  EXPECT_EQ(forecast.cautious_memory, 100 * kMiB);
  EXPECT_DOUBLE_EQ(forecast.learned.cpus, 0.25);
  EXPECT_DOUBLE_EQ(forecast.learned.grows_for, 3);
  EXPECT_FALSE(forecasts.Restore("x", std::string("\1\0\0\0\2", 5)));
}

TEST_F(ForecastsTest, WhatIsStoredStaysBounded) {
  std::set<std::string> stored;
  for (int job = 0; job < 40'000; ++job) {
    Teach(Of("i", std::to_string(job)), 10, 1);
    for (const auto& [name, value] : forecasts.TakeChanges()) {
      stored.erase(name);
      if (!value.empty()) stored.insert(name);
    }
  }
  EXPECT_LT(stored.size(), 32'000);
}

MemoryUsage Holding(int64_t megabytes) {
  return {.resident = megabytes * kMiB, .anonymous = megabytes * kMiB};
}

TEST(Load, RemembersOnlyWhatWasHeldForASecond) {
  Load load(0);
  load.Note(1, {}, Holding(500), true);
  EXPECT_EQ(load.Size(), 500 * kMiB);
  load.Note(1.25, {}, Holding(10), true);
  load.Note(2, {}, Holding(80), true);
  load.Note(3, {}, Holding(80), true);
  load.Note(4, {}, Holding(10), true);
  EXPECT_EQ(load.Size(), 80 * kMiB);
}

TEST(Load, AnIdleSandboxIsHardlyLookedAtUntilItIsUsed) {
  Load load(0);
  int looks = 0;
  for (int now = 0; now < 3600; ++now) {
    if (!load.Due(now)) continue;
    load.Note(now, {}, {}, false);
    ++looks;
  }
  EXPECT_LT(looks, 25);
  load.Stir(3600);
  EXPECT_TRUE(load.Due(3601));
}

}  // namespace
}  // namespace dsec::node
