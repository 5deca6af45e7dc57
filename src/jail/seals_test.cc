#include "jail/seals.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include "base/files.h"

namespace dsec::jail {
namespace {

class SealsTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_TRUE(WriteAll(file.Get(), "text")); }

  Fd file{memfd_create("sealed", MFD_CLOEXEC | MFD_ALLOW_SEALING)};
};

TEST_F(SealsTest, NothingChangesTheFile) {
  const int fd = file.Get();
  ASSERT_TRUE(SealFile(fd, "text"));
  EXPECT_EQ(pwrite(fd, "n", 1, 0), -1);
  EXPECT_EQ(ftruncate(fd, 0), -1);
  EXPECT_EQ(ftruncate(fd, 5), -1);
  EXPECT_EQ(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 4), -1);
  EXPECT_EQ(mmap(nullptr, 4, PROT_WRITE, MAP_SHARED, fd, 0), MAP_FAILED);

  void* shared = mmap(nullptr, 4, PROT_READ, MAP_SHARED, fd, 0);
  void* copy = mmap(nullptr, 4, PROT_WRITE, MAP_PRIVATE, fd, 0);
  ASSERT_NE(shared, MAP_FAILED);
  ASSERT_NE(copy, MAP_FAILED);
  EXPECT_EQ(mprotect(shared, 4, PROT_WRITE), -1);
  *static_cast<char*>(copy) = 'n';
  EXPECT_EQ(std::string_view(static_cast<const char*>(shared), 4), "text");
  munmap(shared, 4);
  munmap(copy, 4);
}

TEST_F(SealsTest, APageThatTheKernelHoldsIsNoObstacle) {
  const Result<Pipe> holder = MakePipe();
  loff_t offset = 0;
  ASSERT_EQ(splice(file.Get(), &offset, holder->writer.Get(), nullptr, 4, 0), 4);
  EXPECT_TRUE(SealFile(file.Get(), "text"));
}

}  // namespace
}  // namespace dsec::jail
