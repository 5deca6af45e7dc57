#include "node/masking.h"

#include <gtest/gtest.h>

#include <random>

namespace dsec::node {
namespace {

TEST(Masking, AStreamCutSafelyHoldsNoSecretOnceItsPartsAreMasked) {
  const StringMap secrets = {{"A", "abc"}, {"B", "cabca"}, {"C", ""}};
  std::mt19937 random(7);
  for (int round = 0; round < 2000; ++round) {
    std::string unstored;
    std::string stored;
    for (int piece = 0; piece < 8; ++piece) {
      for (size_t count = random() % 9; count > 0; --count) unstored += "abc"[random() % 3];
      const size_t cut = SafeCut(unstored, secrets);
      stored += Masked(unstored.substr(0, cut), secrets);
      unstored.erase(0, cut);
    }
    stored += Masked(unstored, secrets);
    ASSERT_EQ(stored.find("abc"), std::string::npos) << stored;
  }
  EXPECT_EQ(SafeCut("xxxxxxxxxx", secrets), 5);
}

TEST(Masking, ConcealingLeavesNothingOfASecretThatStartsWithAnother) {
  const StringMap secrets = {{"A", "key"}, {"B", "key-and-more"}};
  EXPECT_EQ(Conceal("key-and-more key", secrets), std::string("\0B\0 \0A\0", 7));
}

}  // namespace
}  // namespace dsec::node
