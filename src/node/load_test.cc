#include "node/load.h"

#include <gtest/gtest.h>

namespace dsec::node {
namespace {

TEST(LoadTest, WantsAFullReadingOnlyAfterWorkAndNotOften) {
  Load load(100);
  EXPECT_FALSE(load.WantsUsage(101, 0));
  EXPECT_TRUE(load.WantsUsage(106, 0));
  load.NoteUsage(106, {.cpu = {.time = 1}});
  EXPECT_FALSE(load.WantsUsage(107, 2));
  EXPECT_TRUE(load.WantsUsage(112, 2));
  EXPECT_FALSE(load.WantsUsage(1000, 1));
}

TEST(LoadTest, EachRecentFigureIsTheNewest) {
  Load load(0);
  load.NoteUsage(1, {.cpu = {.time = 1}, .memory = {10}, .disk = 7, .pressure = {.cpu = 1}});
  load.Note(2, {.time = 1}, {5}, false);  // Without work, the memory is not read again.
  EXPECT_EQ(load.Recent(2).memory.resident, 10);
  load.Note(3, {.time = 2}, {20}, false);
  const Usage later = load.Recent(61);
  EXPECT_EQ(later.memory.resident, 20);
  EXPECT_EQ(later.disk, 7);
  EXPECT_LT(later.pressure.cpu, 0.01);
}

TEST(LoadTest, AnEmptySandboxIsReadOnlyForStatisticsAndWhenWantedOrStirred) {
  Load load(0);
  load.Note(1, {}, {}, true);
  load.Rest(20);
  EXPECT_FALSE(load.Due(4.9));
  ASSERT_TRUE(load.Due(5) && load.WantsUsage(5, 0));
  load.Note(5, {}, {}, true);
  load.NoteUsage(5, {});
  load.Rest(20);
  EXPECT_FALSE(load.Due(19));
  EXPECT_TRUE(load.Due(20));
  load.Stir(10);
  EXPECT_TRUE(load.Due(10.5));
}

}  // namespace
}  // namespace dsec::node
