#include "cli/archive/pack.h"

#include <gmock/gmock.h>
#include <malloc.h>
#include <sys/stat.h>

#include "cli/archive/scratch_test.h"

namespace dsec::cli {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

using PackTest = ScratchTest;

TEST_F(PackTest, AFolderComesBackAsItWas) {
  const std::string odd = "é\xff\n" + std::string(200, 'n');
  const std::string big(1'000'001, 'x');
  ASSERT_TRUE(MakeDirs(AT_FDCWD, Path("source/a/empty"), 0755));
  ASSERT_TRUE(WriteFile(AT_FDCWD, Path("source/a/" + odd), big, 0700));
  ASSERT_EQ(link(Path("source/a/" + odd).c_str(), Path("source/hard").c_str()), 0);
  ASSERT_EQ(symlink(("a/" + odd).c_str(), Path("source/soft").c_str()), 0);
  ASSERT_EQ(mkfifo(Path("source/pipe").c_str(), 0600), 0);

  const Result<> result =
      UnpackToTarget(*PackFolder(Path("source"), Packing::kFiles, NoteSkipped()));
  ASSERT_TRUE(result) << result.error().message;
  EXPECT_THAT(Names("target"), ElementsAre("a", "hard", "soft"));
  EXPECT_THAT(Names("target/a"), ElementsAre("empty", odd));
  EXPECT_TRUE(Content("target/soft") == big);
  struct stat status{};
  ASSERT_EQ(lstat(Path("target/hard").c_str(), &status), 0);
  EXPECT_EQ(status.st_nlink, 2);
  EXPECT_EQ(status.st_mode, S_IFREG | 0700);
  EXPECT_THAT(Skipped(), ElementsAre(HasSubstr("source/pipe")));
}

TEST_F(PackTest, OneThatIsDroppedHalfwayIsNotPaddedAndLeaksNothing) {
  ASSERT_TRUE(WriteFile(AT_FDCWD, Path("target/large"), ""));
  ASSERT_EQ(truncate(Path("target/large").c_str(), 1 << 30), 0);
  const auto heap_after = [this](int drops) {
    for (int i = 0; i < drops; ++i) {
      const Reader tar = *PackFolder(Path("target"), Packing::kFiles, NoteSkipped());
      EXPECT_TRUE(tar());
    }
    return mallinfo2().uordblks;
  };
  const size_t before = heap_after(20);
  EXPECT_LT(heap_after(200), before + 4000);
}

TEST_F(PackTest, AFileThatShrinksIsAnError) {
  ASSERT_TRUE(WriteFile(AT_FDCWD, Path("target/log"), std::string(4 << 20, 'x')));
  const Reader tar = *PackFolder(Path("target"), Packing::kFiles, NoteSkipped());
  ASSERT_TRUE(tar());
  ASSERT_EQ(truncate(Path("target/log").c_str(), 0), 0);
  EXPECT_THAT(tar().error().message, HasSubstr("log shrank"));
}

}  // namespace
}  // namespace dsec::cli
