#include "machine/mux.h"

#include <gtest/gtest.h>
#include <sys/socket.h>

#include <array>

#include "base/files.h"

namespace dsec::machine {
namespace {

class MuxTest : public testing::Test {
 protected:
  MuxTest() {
    std::array<int, 2> ends{};
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data());
    raw.Reset(dup(ends[1]));
    near.Attach(Fd(ends[0]));
    far.Attach(Fd(ends[1]));
  }

  // Returns the frames that were for neither's channels, but for kOpen.
  Result<std::vector<Message>> Turn(int times = 1) {
    std::vector<Message> frames;
    for (int i = 0; i < 2 * times; ++i) {
      Mux& mux = i % 2 == 0 ? near : far;
      guest::Poller poller;
      mux.Watch(poller);
      poller.WakeAt(0);
      poller.Wait();
      while (true) {
        DSEC_LET(const std::optional<Message> frame, mux.Next());
        if (!frame) break;
        if (frame->Is(Frame::kOpen)) {
          adopted.push_back(mux.Adopt(*frame));
        } else {
          frames.push_back(*frame);
        }
      }
    }
    return frames;
  }

  Mux near;
  Mux far;
  Fd raw;  // Writes as `far`, past its rules.
  std::vector<std::shared_ptr<Channel>> adopted;
};

TEST_F(MuxTest, AReaderThatStopsHoldsUpOnlyItsOwnChannelAndLosesNothing) {
  const auto slow = near.Open("");
  const auto quick = near.Open("");
  slow->Write(std::string(3 * Channel::kWindow, 's'));
  slow->End();
  quick->Write("quick");
  ASSERT_TRUE(Turn(50));
  EXPECT_EQ(adopted.at(1)->Unread(), "quick");
  EXPECT_EQ(std::ssize(adopted.at(0)->Unread()), Channel::kWindow);
  int64_t total = 0;
  for (int turns = 0; turns < 100; ++turns) {
    total += std::ssize(adopted[0]->Unread());
    adopted[0]->Consume(adopted[0]->Unread().size());
    ASSERT_TRUE(Turn());
  }
  EXPECT_EQ(total, 3 * Channel::kWindow);
  EXPECT_TRUE(adopted[0]->PeerEnded());
}

TEST_F(MuxTest, ADroppedChannelSaysItsLastWordsAndCloses) {
  near.Open("")->Write("last");
  ASSERT_TRUE(Turn());
  EXPECT_EQ(adopted.at(0)->Unread(), "last");
  EXPECT_TRUE(adopted.at(0)->PeerClosed());
}

TEST_F(MuxTest, APeerThatSendsPastItsWindowIsTheWorkloadsFault) {
  const auto channel = near.Open("");
  Message piece(Frame::kBytes);
  piece.AddInt(Part::kChannel, channel->Id()).Add(Part::kContent, std::string(32 << 10, 'x'));
  Result<std::vector<Message>> turned;
  for (int i = 0; turned && i < 40; ++i) {
    ASSERT_TRUE(WriteAll(raw.Get(), piece.Bytes()));
    turned = Turn();
  }
  ASSERT_FALSE(turned);
  EXPECT_EQ(turned.error().code, Code::kSandboxBroken);
}

TEST_F(MuxTest, AfterAResetAllBeforeTheNextSyncIsSkipped) {
  near.AwaitSync();
  for (const char byte : "\xff\xff\xff\xff half a frame" + Mux::Sync().Bytes()) {
    ASSERT_TRUE(WriteAll(raw.Get(), {&byte, 1}));
    const auto frames = Turn();
    ASSERT_TRUE(frames);
    if (frames->empty()) continue;
    EXPECT_TRUE(frames->front().Is(Frame::kSync));
    return;
  }
  FAIL() << "no kSync came";
}

}  // namespace
}  // namespace dsec::machine
