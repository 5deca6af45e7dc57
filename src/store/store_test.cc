#include "store/store.h"

#include <gmock/gmock.h>
#include <sys/stat.h>

#include <array>
#include <future>
#include <thread>

#include "base/clock.h"
#include "base/files.h"
#include "base/sha256.h"
#include "base/text.h"
#include "store/layer_reader.h"
#include "store/layout.h"
#include "store/pins.h"
#include "store/publish.h"
#include "store/s3_answers.h"
#include "store/upkeep.h"

namespace dsec::store {
namespace {

using testing::HasSubstr;
using Pieces = std::vector<std::string>;

template <typename T>
T Must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  if constexpr (!std::is_void_v<T>) return std::move(*result);
}

template <typename T>
std::string Verdict(const Result<T>& result) {
  if (result) return "ok";
  return std::string(Describe(result.error().code).name) + ": " + result.error().message;
}

class SharedStoreTest : public testing::Test {
 protected:
  void SetUp() override {
    Must(MakeDir(AT_FDCWD, dir, 0700));
    shared = Must(Join("a"));
  }
  void TearDown() override { Must(RemoveTree(AT_FDCWD, dir)); }

  Result<Store> Join(const std::string& node) const {
    DSEC_TRY(MakeDir(AT_FDCWD, dir + "/" + node, 0700));
    return JoinStore({.location = root}, dir + "/" + node);
  }
  ObjectStore& Objects() const { return *shared.objects; }
  size_t Count(const std::string& area) const { return Must(ListAll(Objects(), area)).size(); }

  void Age(const std::string& area, double seconds) const {
    const timespec then{static_cast<time_t>(WallTime() - seconds), 0};
    const std::array<timespec, 2> times{then, then};
    for (const Object& object : Must(ListAll(Objects(), area))) {
      ASSERT_EQ(utimensat(AT_FDCWD, (root + "/" + object.key).c_str(), times.data(), 0), 0);
    }
  }

  // A layer with a chunk for each piece, and the metadata "m".
  std::string Publish(Hold& hold, const Pieces& pieces) const {
    LayerIndex index{CutMetadata("m"), {}};
    const Fd data = Must(OpenAt(AT_FDCWD, dir, O_RDWR | O_TMPFILE, 0600));
    for (const std::string& piece : pieces) {
      Must(WriteAll(data.Get(), piece));
      index.chunks.push_back({std::ssize(piece), Sha256Hex(piece)});
    }
    return Must(PublishLayer(Objects(), hold, index, {"m", data.Get()}));
  }
  std::string Unnamed(const Pieces& pieces) const {
    Hold hold(shared);
    return Publish(hold, pieces);
  }
  std::string Named(const std::string& name, const Pieces& pieces,
                    const char* area = kNames) const {
    Hold hold(shared);
    std::string digest = Publish(hold, pieces);
    Must(Objects().Put(EntryKey(area, "p", name), EncodeEntry({name, {digest}})));
    return digest;
  }

  // The layer's data, or why it cannot be read.
  std::string Read(const std::string& digest) const {
    LayerReader reader(shared.objects);
    const auto index = reader.ReadIndex(digest);
    if (!index) return Verdict(index);
    if (const auto metadata = reader.ReadMetadata(*index); !metadata) return Verdict(metadata);
    std::string data;
    for (const Chunk& chunk : index->chunks) {
      const auto bytes = reader.ReadChunk(chunk);
      if (!bytes) return Verdict(bytes);
      data += *bytes;
    }
    return data;
  }

  // Calls `meanwhile` when the clean-up first reports `step`.
  Result<Collected> Gc(const std::string& step = "", std::function<void()> meanwhile = {}) const {
    return Collect(shared, false, [&](const Progress& progress) {
      if (progress.step == step && meanwhile) std::exchange(meanwhile, nullptr)();
      return Ok();
    });
  }

  const std::string dir = testing::TempDir() + "dsec-store-" + RandomHex(8);
  const std::string root = dir + "/store";
  Store shared;
};

TEST_F(SharedStoreTest, AFolderTellsAMissingObjectFromAMissingMount) {
  Must(Objects().Put("a/b/c", "12345"));
  EXPECT_EQ(Must(Objects().Get("a/b/c", 5)), "12345");
  EXPECT_THAT(Verdict(Objects().Get("a/b/c", 4)), HasSubstr("layer_unavailable"));
  EXPECT_EQ(Must(Objects().Get("a/x", 5)), std::nullopt);
  EXPECT_EQ(Must(ListAll(Objects(), "a/")).at(0).size, 5);

  ASSERT_EQ(rename(root.c_str(), (dir + "/away").c_str()), 0);
  Must(MakeDir(AT_FDCWD, root, 0700));
  for (const std::string& verdict :
       {Verdict(Objects().Get("a/b/c", 5)), Verdict(Objects().Exists("a/b/c")),
        Verdict(ListAll(Objects(), "a/")), Verdict(Objects().Put("a/x", "")),
        Verdict(Objects().Delete("a/b/c"))}) {
    EXPECT_THAT(verdict, testing::StartsWith("unavailable"));
  }
  EXPECT_EQ(Must(Join("a")).node, shared.node);
  EXPECT_THAT(Must(ListDir(AT_FDCWD, root)), testing::IsEmpty());
}

TEST_F(SharedStoreTest, AListingWaitsForANameThatIsNotYetFound) {
  Must(Objects().Put("a/first", ""));
  ASSERT_EQ(symlink("../late", (root + "/a/second").c_str()), 0);
  const std::jthread later([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    Must(Objects().Put("late", ""));
  });
  EXPECT_EQ(Count("a/"), 2);
}

TEST_F(SharedStoreTest, RefusesOtherVersionsAndMalformedIndexes) {
  EXPECT_THAT(Verdict(DecodeIndex("dsec-layer 2\n")), HasSubstr("format"));
  for (const std::string& line : {std::string("chunk 1 ../x"), "chunk 1048577 " + Sha256Hex(""),
                                  "chunk -1 " + Sha256Hex(""), "other 1 " + Sha256Hex("")}) {
    EXPECT_THAT(Verdict(DecodeIndex("dsec-layer 1\n" + line)), HasSubstr("malformed"));
  }
  Must(Objects().Put(kFormatKey, "dsec-store 2\n"));
  EXPECT_THAT(Verdict(Join("a")), HasSubstr("format"));
  EXPECT_THAT(Verdict(Join("b")), HasSubstr("format"));
}

TEST(S3AnswersTest, AListingThatCouldMisleadACleanUpIsRefused) {
  const auto page = [](const std::string& key, const std::string& ending) {
    return PageIn("<ListBucketResult><Contents><Key>" + key + "</Key><Size>1</Size><LastModified>" +
                      "2020-01-01T00:00:00Z</LastModified></Contents>" + ending +
                      "</ListBucketResult>",
                  "tmp/");
  };
  EXPECT_EQ(page("tmp/a", "<IsTruncated>false</IsTruncated>").value_or(S3Page()).objects.size(), 1);
  EXPECT_EQ(
      page("tmp/a", "<NextContinuationToken>t</NextContinuationToken>").value_or(S3Page()).next,
      "t");
  EXPECT_FALSE(page("chunks/a", "<IsTruncated>false</IsTruncated>"));
  EXPECT_FALSE(page("tmp/a", "<IsTruncated>True</IsTruncated>"));
}

TEST_F(SharedStoreTest, DamageIsNeverReturnedAndTheNextPublisherRepairsIt) {
  const std::string digest = Unnamed({"one", "two", "longer"});
  const std::string key = ChunkKey(Sha256Hex("one"));
  const auto stored = [&](const char* text) {
    return Must(Objects().Get(ChunkKey(Sha256Hex(text)), 99)).value_or("");
  };
  for (const std::string& damaged : {key, kLayers + Must(HashIn(digest))}) {
    for (const std::string& bytes :
         {std::string(), stored("two"), stored("longer"), std::string(9999, 'x')}) {
      Must(Objects().Put(damaged, bytes));
      EXPECT_THAT(Read(digest), HasSubstr(damaged + " is damaged"));
      EXPECT_EQ(Read(Unnamed({"one", "two", "longer"})), "onetwolonger");
      EXPECT_EQ(Count(kDamaged), 0);
    }
  }
}

TEST_F(SharedStoreTest, ReadsKeepToTheLimit) {
  const std::string digest = Unnamed({RandomHex(50'000), RandomHex(50'000), RandomHex(50'000)});
  LayerReader reader(shared.objects, 1);
  const double start = SteadyTime();
  Must(reader.ReadMetadata({Must(reader.ReadIndex(digest)).chunks, {}}));
  EXPECT_GT(reader.FetchedBytes(), 150'000);
  EXPECT_GT(SteadyTime() - start, 0.14);
}

TEST_F(SharedStoreTest, ACleanUpKeepsWhatEachKindOfRootNeeds) {
  const std::string named = Named("n", {"shared", "named"});
  const std::string pinned = Unnamed({"pinned"});
  Must(Pin(Must(Join("b")), pinned, 0));
  const std::string step = Named("s", {"step"}, kSteps);
  const std::string garbage = Unnamed({"shared", "garbage"});
  {
    Hold hold(shared);
    const std::string held = Publish(hold, {"held"});
    Must(hold.KeepBuildSteps("p"));
    const Collected collected = Must(Gc());
    EXPECT_EQ(collected.layers, 1);
    EXPECT_EQ(collected.chunks, 1);
    EXPECT_EQ(Read(named) + Read(pinned) + Read(step) + Read(held), "sharednamedpinnedstepheld");
  }
  EXPECT_THAT(Verdict(Pin(shared, garbage, 0)), HasSubstr("not in the store"));
  const Store restarted = Must(Join("b"));
  EXPECT_THAT(Must(ListPins(restarted)), testing::ElementsAre(pinned));
  Must(Unpin(restarted, pinned));
  EXPECT_EQ(Must(Gc()).layers, 3);
  EXPECT_EQ(Count(kSteps) + Count(kHolds) + Count(kSweeps) + Count(kPins), 0);
}

TEST_F(SharedStoreTest, AChunkThatAnImportFindsAfterTheFirstMarkingStays) {
  Unnamed({"old", "garbage"});
  std::string fresh;
  Must(Gc("looking for unused chunks", [&] { fresh = Named("n", {"old", "new"}); }));
  EXPECT_EQ(Read(fresh), "oldnew");
  EXPECT_EQ(Count(kChunks), 3);
}

TEST_F(SharedStoreTest, ASweepDelaysOnlyThoseWhoWantWhatItMayRemove) {
  const std::string named = Named("n", {"named"});
  const std::string garbage = Unnamed({"garbage"});
  std::future<std::string> import;
  Must(Gc("removing layers", [&] {
    EXPECT_EQ(Verdict(Pin(shared, named, 0)), "ok");
    EXPECT_THAT(Verdict(Pin(shared, garbage, 0)), HasSubstr("still running"));
    import = std::async(std::launch::async, [&] { return Named("again", {"garbage"}); });
    EXPECT_EQ(import.wait_for(std::chrono::milliseconds(200)), std::future_status::timeout);
  }));
  EXPECT_EQ(Read(import.get()), "garbage");
}

TEST_F(SharedStoreTest, WhatACrashLeavesLapsesOrEndsWithARestart) {
  const std::string digest = Unnamed({"x"});
  const auto crash = [&](const Store& dead) {
    Must(Objects().Put(kSweeps + dead.run + ".1", EncodeEntry({})));
    Must(Objects().Put(kHolds + dead.run + ".2.0", EncodeEntry({"", {digest}})));
    EXPECT_THAT(Verdict(AwaitSweeps(Objects(), {}, 0)), HasSubstr("still running"));
  };
  crash(Must(Join("b")));
  const Store restarted = Must(Join("b"));
  EXPECT_EQ(Count(kHolds) + Count(kSweeps), 0);

  crash(restarted);
  Must(Objects().Put(kTemporary + RandomHex(32), "half"));
  EXPECT_EQ(Must(Gc()).layers, 0);
  EXPECT_EQ(Count(kTemporary), 1);
  Age("", 3600);
  EXPECT_EQ(Verdict(AwaitSweeps(Objects(), {}, 0)), "ok");
  EXPECT_EQ(Must(Gc()).layers, 1);
  EXPECT_EQ(Count(""), 1);
}

TEST_F(SharedStoreTest, ALivingHoldIsRenewed) {
  Hold hold(shared);
  const std::string digest = Publish(hold, {"x"});
  Age(kHolds, 3600);
  const double deadline = SteadyTime() + 25;
  while (Must(ListAll(Objects(), kHolds)).at(0).modified < WallTime() - 60) {
    ASSERT_LT(SteadyTime(), deadline);
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  Must(Gc());
  EXPECT_EQ(Read(digest), "x");
}

TEST_F(SharedStoreTest, AnUnreadableRootStopsTheCleanUp) {
  const std::string garbage = Unnamed({"garbage"});
  for (const std::string& key :
       {EntryKey(kNames, "p", "n"), kLayers + Must(HashIn(Named("n", {"named"})))}) {
    const std::string sound = Must(Objects().Get(key, 999)).value_or("");
    Must(Objects().Put(key, sound.substr(0, sound.size() - 3) + "\n\n"));
    EXPECT_THAT(Verdict(Gc()), testing::AllOf(HasSubstr("nothing was removed"), HasSubstr(key)));
    EXPECT_EQ(Read(garbage), "garbage");
    Must(Objects().Put(key, sound));
  }
  EXPECT_EQ(Must(Gc()).layers, 1);
}

TEST_F(SharedStoreTest, WritersAndCleanUpsRaceWithoutLoss) {
  const auto write = [&](const std::string& name) {
    const Store node = Must(Join(name));
    for (int round = 0; round < 12; ++round) {
      const Pieces pieces{std::to_string(round % 3), std::to_string(round % 2) + "x"};
      const std::string digest = Named(name, pieces);
      Must(Pin(node, digest, 60));
      Must(Objects().Delete(EntryKey(kNames, "p", name)));
      EXPECT_EQ(Read(digest), pieces[0] + pieces[1]);
      Must(Unpin(node, digest));
    }
  };
  std::atomic<bool> done = false;
  const auto sweep = [&] {
    while (!done) EXPECT_EQ(Verdict(Gc()), "ok");
  };
  const std::array<std::jthread, 2> sweepers{std::jthread(sweep), std::jthread(sweep)};
  {
    const std::array<std::jthread, 3> writers{std::jthread(write, "x"), std::jthread(write, "y"),
                                              std::jthread(write, "z")};
  }
  done = true;
}

}  // namespace
}  // namespace dsec::store
