#include "metrics/activity.h"

#include <gtest/gtest.h>

namespace dsec::metrics {
namespace {

constexpr double kStart = 1'000'000;

Activity::Incident Lost(double time) { return {time, {Code::kSandboxLost, "gone"}, "r"}; }

TEST(Activity, GivesCompleteStepsLaterThanSince) {
  Activity activity(kStart + 1);
  activity.NoteCreate(kStart + 2, "a", 0.001);
  activity.NoteCreate(kStart + 11, "a", 1e6);
  EXPECT_EQ(activity.Read(kStart + 14.9, "a", 0, false).points.size(), 2);
  const auto points = activity.Read(kStart + 15, "a", 0, false).points;
  ASSERT_EQ(points.size(), 3);
  EXPECT_EQ(points[0].time, kStart);
  EXPECT_EQ(points[0].create_latency.front(), 1);
  EXPECT_EQ(points[2].create_latency.back(), 1);
  EXPECT_EQ(activity.Read(kStart + 15, "a", kStart + 5, false).points.size(), 1);
  EXPECT_EQ(activity.Read(kStart + 15, "b", 0, false).points[0].create_latency.front(), 0);
}

TEST(Activity, KeepsAnHourAndAHundredFaults) {
  Activity activity(kStart);
  for (int i = 0; i < 150; ++i) activity.NoteFailure("a", Lost(kStart + i));
  const Activity::History early = activity.Read(kStart + 200, "a", 0, false);
  ASSERT_EQ(early.faults.size(), 100);
  EXPECT_EQ(early.faults.front().time, kStart + 149);
  const Activity::History late = activity.Read(kStart + 4000, "a", 0, false);
  EXPECT_EQ(late.points.size(), 720);
  EXPECT_TRUE(late.faults.empty());
}

TEST(Activity, FillsTheStepsThatItSleptThroughAndSurvivesANewDataProcess) {
  Activity activity(kStart);
  int64_t hits = 100;
  activity.AddCensus([&](Activity::Census& census) {
    census.projects["a"].running = 7;
    census.cache_hits = hits;
  });
  hits = 130;
  activity.Advance(kStart + 10);
  hits = 4;
  const auto points = activity.Read(kStart + 15, "a", 0, true).points;
  ASSERT_EQ(points.size(), 3);
  for (const Activity::Point& point : points) EXPECT_EQ(point.level.running, 7);
  EXPECT_EQ(points[0].cache_hits, 30);
  EXPECT_EQ(points[1].cache_hits, 0);
  EXPECT_EQ(points[2].cache_hits, 4);
}

TEST(Activity, ShowsFaultsOfNoProjectOnlyWithWhatIsShared) {
  Activity activity(kStart);
  activity.NoteFailure("", Lost(kStart));
  activity.NoteFailure("", {kStart, {Code::kUnauthenticated}});
  EXPECT_TRUE(activity.Read(kStart + 5, "a", 0, false).faults.empty());
  const Activity::History all = activity.Read(kStart + 5, "a", 0, true);
  EXPECT_EQ(all.faults.size(), 1);
  EXPECT_EQ(all.points.at(0).failures, (std::array<int64_t, 3>{0, 0, 1}));
}

TEST(Activity, ShowsOfOtherProjectsOnlyThePlatformsFaultsAndOnlyWithWhatIsShared) {
  Activity activity(kStart);
  activity.NoteFailure("b", Lost(kStart));
  activity.NoteFailure("b", {kStart, {Code::kNotFound}});
  EXPECT_TRUE(activity.Read(kStart + 5, "a", 0, false).faults.empty());
  const Activity::History all = activity.Read(kStart + 5, "a", 0, true);
  EXPECT_EQ(all.faults.size(), 1);
  EXPECT_EQ(all.points.at(0).failures, (std::array<int64_t, 3>{0, 0, 1}));
}

TEST(Activity, GoesOnAfterTheClockJumps) {
  Activity activity(kStart);
  activity.NoteCreate(kStart + 1e9, "a", 0);
  activity.NoteCreate(kStart - 500, "a", 0);
  const auto points = activity.Read(kStart - 495, "a", 0, false).points;
  ASSERT_EQ(points.size(), 1);
  EXPECT_EQ(points[0].create_latency.front(), 1);
}

}  // namespace
}  // namespace dsec::metrics
