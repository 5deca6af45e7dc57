#include "cluster/placement.h"

#include <gtest/gtest.h>

#include "cluster/protocol.h"
#include "cluster/slots.h"

namespace dsec::cluster {
namespace {

class PlacementTest : public testing::Test {
 protected:
  Peer& AddNode() {
    Peer& peer = *peers_.emplace_back(std::make_shared<Peer>(loop_, nullptr, 1));
    peer.SetMember({.name = "n" + std::to_string(peers_.size())});
    peer.leased = true;
    peer.standing.offer = {.version = "1",
                           .backends = {"container"},
                           .capacity = {8, 64 << 10, 1 << 20},
                           .max_sandboxes = 1000};
    return peer;
  }

  // As a gateway does: the choice counts at once, and no report comes.
  Peer& Place(const SandboxSpec& spec = {.image = "base"}) {
    Peer& chosen = *placement_.ForSandbox(Placement::Candidates(peers_, spec).value(), "p", spec);
    ++chosen.creating;
    return chosen;
  }

  static void GiveImage(Peer& peer) {
    const Offer offer = peer.standing.offer;
    Message report(Kind::kAnswer);
    report.Add(Tag::kRun, "r").AddInt(Tag::kSerial, 1).Add(Tag::kVersion, "1");
    peer.standing.Update(report.AddInt(Tag::kImage, ImageMark("p", "base")));
    peer.standing.offer = offer;
  }

  Code RefusalOf(const SandboxSpec& spec) const {
    return Placement::Candidates(peers_, spec).error().code;
  }

 private:
  Loop loop_;
  Peers peers_;
  Placement placement_{7};
};

TEST_F(PlacementTest, StaysEvenThoughAFewNodesHaveTheImage) {
  std::vector<Peer*> nodes(40);
  for (Peer*& node : nodes) node = &AddNode();
  GiveImage(*nodes[0]);
  GiveImage(*nodes[1]);
  for (int i = 0; i < 40 * 200; ++i) Place();
  for (const Peer* node : nodes) EXPECT_LE(node->creating, 220);
  EXPECT_GT(nodes[0]->creating, 200);
}

TEST_F(PlacementTest, FindsTheOneNodeWithTheImageAmongMany) {
  for (int i = 0; i < 100; ++i) AddNode();
  Peer& holder = AddNode();
  GiveImage(holder);
  EXPECT_EQ(&Place(), &holder);
  EXPECT_EQ(&Place(), &holder);
}

TEST_F(PlacementTest, AvoidsAStrainedNode) {
  AddNode().standing.load.strain = 0.9;
  Peer& calm = AddNode();
  calm.standing.load.sandboxes = 300;
  EXPECT_EQ(&Place(), &calm);
}

TEST_F(PlacementTest, OverflowsOnlyPastFourFifths) {
  const Peer& usual = AddNode();
  AddNode().standing.offer.overflow = true;
  while (&Place() == &usual) ASSERT_LE(usual.creating, 801);
  EXPECT_EQ(usual.creating, 801);
}

TEST_F(PlacementTest, WaitsForANodeThatFitsAndRefusesIfNoneCould) {
  AddNode();
  Peer& special = AddNode();
  special.standing.offer.backends.emplace_back("vm");
  special.standing.offer.labels = {{"gpu", "yes"}};
  EXPECT_EQ(&Place({.backend = "vm"}), &special);
  EXPECT_EQ(RefusalOf({.node_labels = {{"gpu", "no"}}}), Code::kUnsupported);
  special.leased = false;
  EXPECT_EQ(RefusalOf({.backend = "vm"}), Code::kUnavailable);
  EXPECT_EQ(RefusalOf({.node_labels = {{"gpu", "yes"}}}), Code::kUnavailable);
}

TEST(SlotsTest, ANewMemberTakesItsShareAndMovesNothingElse) {
  const std::vector<std::string> before = OwnersAmong({"n1", "n2", "n3"});
  const std::vector<std::string> after = OwnersAmong({"n1", "n2", "n3", "n4"});
  for (size_t slot = 0; slot < kSlots; ++slot) {
    EXPECT_TRUE(after[slot] == "n4" || after[slot] == before[slot]) << slot;
  }
  EXPECT_NEAR(static_cast<double>(std::ranges::count(after, "n4")), kSlots / 4.0, 60);
}

}  // namespace
}  // namespace dsec::cluster
