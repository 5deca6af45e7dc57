#include "jail/tree_stream.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <random>

#include "base/files.h"
#include "base/message.h"
#include "base/text.h"

namespace dsec::jail {
namespace {

class TreeStreamTest : public testing::Test {
 protected:
  void SetUp() override {
    for (const char* name : {"/from/dddd", "/to", "/outside"}) {
      ASSERT_TRUE(MakeDirs(AT_FDCWD, folder + name, 0750));
    }
    ASSERT_TRUE(WriteFile(AT_FDCWD, folder + "/from/dddd/file", "text", 0640));
    ASSERT_EQ(truncate((folder + "/from/dddd/file").c_str(), 1L << 32), 0);
    ASSERT_EQ(link((folder + "/from/dddd/file").c_str(), (folder + "/from/same").c_str()), 0);
    ASSERT_EQ(symlink("../outside", (folder + "/from/llll").c_str()), 0);
    const Fd stream(memfd_create("stream", 0));
    ASSERT_TRUE(WriteTree(OpenDir(AT_FDCWD, folder + "/from")->Get(), stream.Get()));
    bytes = ReadAt(stream.Get(), 0, 1 << 20).value();
  }
  void TearDown() override { EXPECT_TRUE(RemoveTree(AT_FDCWD, folder)); }

  Result<> Unpack(const std::string& text) const {
    DSEC_TRY(RemoveTree(AT_FDCWD, folder + "/to"));
    DSEC_TRY(MakeDir(AT_FDCWD, folder + "/to", 0755));
    const Fd stream(memfd_create("stream", 0));
    DSEC_TRY(WriteAll(stream.Get(), text));
    lseek(stream.Get(), 0, SEEK_SET);
    return ReadTree(stream.Get(), OpenDir(AT_FDCWD, folder + "/to")->Get());
  }
  bool OutsideIsUntouched() const {
    return ListDir(AT_FDCWD, folder + "/outside")->empty() &&
           ListDir(AT_FDCWD, folder)->size() == 3;
  }

  const std::string folder = testing::TempDir() + "dsec-" + RandomHex(8);
  std::string bytes;
};

TEST_F(TreeStreamTest, KeepsHolesLinksAndModes) {
  ASSERT_TRUE(Unpack(bytes));
  struct stat status{};
  ASSERT_EQ(lstat((folder + "/to/same").c_str(), &status), 0);
  EXPECT_EQ(status.st_size, 1L << 32);
  EXPECT_LT(status.st_blocks, 1000);
  EXPECT_EQ(status.st_nlink, 2);
  EXPECT_EQ(status.st_mode, S_IFREG | 0640);
  EXPECT_EQ(ReadAt(OpenAt(AT_FDCWD, folder + "/to/dddd/file", O_RDONLY)->Get(), 0, 4), "text");
}

TEST_F(TreeStreamTest, APathThatIsTooLongArrivesAsAnEmptyDirectory) {
  const std::string name(255, 'n');
  Fd deepest = OpenDir(AT_FDCWD, folder + "/from").value();
  for (int depth = 0; depth < 20; ++depth) {
    ASSERT_TRUE(MakeDir(deepest.Get(), name, 0755));
    deepest = OpenDir(deepest.Get(), name).value();
  }
  const Fd stream(memfd_create("stream", 0));
  ASSERT_TRUE(WriteTree(OpenDir(AT_FDCWD, folder + "/from")->Get(), stream.Get()));
  ASSERT_TRUE(Unpack(ReadAt(stream.Get(), 0, 1 << 20).value()));

  EXPECT_TRUE(OpenAt(AT_FDCWD, folder + "/to/dddd/file", O_RDONLY));
  int depth = 0;
  for (auto at = OpenDir(AT_FDCWD, folder + "/to"); (at = OpenDir(at->Get(), name));) ++depth;
  EXPECT_EQ(depth, 17);  // Sixteen names make a path of 4,095 bytes.
}

TEST_F(TreeStreamTest, TheNameOfAnEntryThatIsTooLongIsOnePlainName) {
  enum class Forged : uint8_t { kEnd = 5, kTooLong = 6, kPath = 0, kName = 7 };
  const auto with = [&](std::string_view name) {
    const std::string end = Message(Forged::kEnd).Bytes();
    const Message entry =
        Message(Forged::kTooLong).Add(Forged::kPath, "dddd").Add(Forged::kName, name);
    return bytes.substr(0, bytes.size() - end.size()) + entry.Bytes() + end;
  };
  EXPECT_TRUE(Unpack(with("plain")));
  for (const char* name : {"..", "../../escape", "../llll/escape", ""}) {
    EXPECT_FALSE(Unpack(with(name))) << name;
    EXPECT_TRUE(OutsideIsUntouched()) << name;
  }
}

TEST_F(TreeStreamTest, APathThroughALinkOrAboveTheRootIsRefused) {
  for (const std::string path : {"llll/file", "../escape", "/tmp/../x"}) {
    std::string forged = bytes;
    for (size_t at = 0; (at = forged.find("dddd/file")) != std::string::npos;) {
      forged.replace(at, path.size(), path);
    }
    EXPECT_FALSE(Unpack(forged)) << path;
    EXPECT_TRUE(OutsideIsUntouched()) << path;
  }
}

TEST_F(TreeStreamTest, DamageMakesNothingOutsideAndACutIsNeverTakenForTheEnd) {
  std::mt19937 random(7);
  for (int round = 0; round < 300; ++round) {
    EXPECT_FALSE(Unpack(bytes.substr(0, random() % bytes.size())));
    std::string damaged = bytes;
    for (int i = 0; i < 3; ++i) damaged[random() % damaged.size()] = static_cast<char>(random());
    std::ignore = Unpack(damaged);
    ASSERT_TRUE(OutsideIsUntouched());
  }
}

}  // namespace
}  // namespace dsec::jail
