#include "cli/client/servers.h"

#include <gtest/gtest.h>

namespace dsec::cli {
namespace {

TEST(Servers, SplitsAtCommas) {
  EXPECT_EQ(Servers::Make(" http://a/ , https://b,", "k", "")->Urls(), "http://a,https://b");
  EXPECT_EQ(Servers::Make("", "k", "")->Urls(), "http://127.0.0.1:7437");
  EXPECT_FALSE(Servers::Make("http://a,", "k", "")->At(0).has_peers);
  EXPECT_FALSE(Servers::Make("http://a,b", "k", ""));
  EXPECT_FALSE(Servers::Make(",", "k", ""));
}

TEST(Servers, RequestsThatFailTogetherMoveOnOnce) {
  const Result<Servers> servers = Servers::Make("http://a,http://b,http://c", "k", "");
  for (const Servers& copy : std::vector<Servers>(2, *servers)) copy.Leave(0);
  EXPECT_EQ(servers->Current(), 1);
  servers->Leave(1);
  servers->Leave(2);
  EXPECT_EQ(servers->Current(), 0);
}

}  // namespace
}  // namespace dsec::cli
