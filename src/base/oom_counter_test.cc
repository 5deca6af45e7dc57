#include "base/oom_counter.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include "base/files.h"

namespace dsec {
namespace {

using Counts = std::pair<int64_t, int64_t>;

// tests/test_faults.py has real kills. These are the orders of events that it cannot bring about.
class OomCounterTest : public testing::Test {
 protected:
  void Count(int hits, int kills) {
    const std::string text =
        "max 99\noom " + std::to_string(hits) + "\noom_kill " + std::to_string(kills) + "\n";
    EXPECT_TRUE(WriteFile(AT_FDCWD, PathOf(events_.Get()), text));
  }

  Counts Read(double time, int hits, int kills) {
    Count(hits, kills);
    const OomCounter::Kills read = counter_.Read(time);
    return {read.own, read.by_host};
  }

  OomCounter& Counter() { return counter_; }

 private:
  Fd events_{memfd_create("events", 0)};
  OomCounter counter_{Fd(dup(events_.Get())), Fd(dup(events_.Get())), Fd()};
};

TEST_F(OomCounterTest, AnEarlierHitDoesNotExplainALaterKill) {
  EXPECT_EQ(Read(10, 1, 1), Counts(1, 0));
  EXPECT_EQ(Read(20, 1, 2), Counts(1, 1));
}

TEST_F(OomCounterTest, AReadingMayFallBetweenAHitAndItsKill) {
  EXPECT_EQ(Read(10, 1, 0), Counts(0, 0));
  EXPECT_EQ(Read(20, 1, 1), Counts(1, 0));
}

TEST_F(OomCounterTest, AHitWaitsForItsKillHoweverLateThatIs) {
  EXPECT_EQ(Read(10, 1, 0), Counts(0, 0));
  EXPECT_EQ(Counter().FollowUp(15), std::nullopt);
  EXPECT_EQ(Read(20, 1, 0), Counts(0, 0));
  EXPECT_EQ(Read(900, 1, 1), Counts(1, 0));
  EXPECT_EQ(Read(910, 1, 2), Counts(1, 1));
}

TEST_F(OomCounterTest, ASpareHitIsForgottenThoughNobodyReads) {
  EXPECT_EQ(Read(10, 2, 1), Counts(1, 0));
  EXPECT_EQ(Counter().FollowUp(10), 15);
  EXPECT_EQ(Counter().FollowUp(15), std::nullopt);
  EXPECT_EQ(Read(20, 2, 2), Counts(1, 1));
}

TEST_F(OomCounterTest, AFollowUpMayFallBetweenTwoKillsOfOneHit) {
  Count(1, 1);
  Counter().NoteAlarm(10);
  EXPECT_EQ(Counter().FollowUp(15), 20);
  Count(1, 2);
  EXPECT_EQ(Counter().FollowUp(20), std::nullopt);
  EXPECT_EQ(Read(30, 1, 3), Counts(2, 1));
}

}  // namespace
}  // namespace dsec
