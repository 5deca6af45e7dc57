#include "cluster/claims.h"

#include "cluster/membership.h"
#include "cluster/protocol.h"
#include "cluster/scratch_test.h"
#include "cluster/sqlite_store.h"

namespace dsec::cluster {
namespace {

// The races that black-box tests cannot time: a request that arrives after its successor.
class ClaimsTest : public ScratchTest {
 protected:
  void SetUp() override {
    ScratchTest::SetUp();
    store_ = OpenSqliteStore(Path("db"), Durability::kProcessCrash).value();
    directory_ = std::make_unique<Directory>(*store_);
    fleet_ = std::make_unique<Fleet>(GetLoop(), *directory_, *store_, nullptr, nullptr,
                                     ClusterSettings());
    Join("self");
    Restart();
  }

  void Restart() { claims_ = std::make_unique<Claims>(*fleet_, *store_, "self", 600); }
  void Join(const std::string& name) {
    ASSERT_TRUE(Await(Enrol(*directory_, name, "127.0.0.1:1", false, {})));
  }

  Claim Ask(const std::string& node, int64_t round = 0, bool unsent = false) {
    return Await(claims_->Decide({"key", {node, round}, unsent})).value().value_or(Claim());
  }

  // Whether the create was tried.
  Result<bool> Host(int64_t round, bool refuses, const std::string& key = "key") {
    bool tried = false;
    const Claims::Attempt attempt = [&] {
      tried = true;
      return Verdict(refuses);
    };
    DSEC_TRY(Await(claims_->Host(key, round, "self", attempt)));
    return tried;
  }

  std::string KeyOwnedBy(const std::string& name) const {
    std::string key;
    while (directory_->Current()->OwnerOf(key) != name) key += 'a';
    return key;
  }

 private:
  static Task<bool> Verdict(bool refuses) { co_return refuses; }

  std::unique_ptr<StateStore> store_;
  std::unique_ptr<Directory> directory_;
  std::unique_ptr<Fleet> fleet_;
  std::unique_ptr<Claims> claims_;
};

TEST_F(ClaimsTest, TheFirstChoiceStandsAcrossARestart) {
  EXPECT_EQ(Ask("").node, "");
  EXPECT_EQ(Ask("a").node, "a");
  Restart();
  EXPECT_EQ(Ask("b").node, "a");
}

TEST_F(ClaimsTest, OnlyOneOfTwoMovesFromARoundWins) {
  const Claim first = Ask("a");
  EXPECT_EQ(Ask("b", first.round).node, "b");
  EXPECT_EQ(Ask("c", first.round).node, "b");
}

TEST_F(ClaimsTest, AnUnsentCreateMovesOnlyIfNobodyElseKnowsWhereItWent) {
  const Claim second = Ask("b", Ask("a").round, true);
  EXPECT_EQ(second.node, "b");
  EXPECT_EQ(Ask("x").node, "b");
  EXPECT_EQ(Ask("c", second.round, true).node, "b");
}

TEST_F(ClaimsTest, ARoundThatWasRefusedIsNeverTriedAgain) {
  EXPECT_EQ(Host(5, true), true);
  Restart();
  EXPECT_EQ(Host(5, false), false);
  EXPECT_EQ(Host(7, false), true);
  EXPECT_EQ(Host(6, false), false);
  EXPECT_EQ(Host(7, false), true);
}

TEST_F(ClaimsTest, AnOwnerLearnsFromWhatWasHosted) {
  EXPECT_EQ(Host(5, false), true);
  EXPECT_EQ(Ask("other").node, "self");
}

TEST_F(ClaimsTest, AnEarlierOwnersCreateIsRefused) {
  Join("newcomer");
  const Result<bool> tried = Host(5, false, KeyOwnedBy("newcomer"));
  ASSERT_FALSE(tried);
  EXPECT_TRUE(IsStaleView(tried.error()));
}

}  // namespace
}  // namespace dsec::cluster
