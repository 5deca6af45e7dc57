#pragma once

#include <gtest/gtest.h>

#include "base/files.h"
#include "base/loop.h"
#include "base/text.h"

namespace dsec {

// Gives a test a loop and a folder of its own.
class ScratchTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_TRUE(MakeDir(AT_FDCWD, folder_, 0700)); }
  void TearDown() override { EXPECT_TRUE(RemoveTree(AT_FDCWD, folder_)); }

  Loop& GetLoop() { return loop_; }
  std::string Path(const std::string& name) const { return folder_ + "/" + name; }

  template <typename T>
  Result<T> Await(Task<T> task) {
    Result<T> result;
    DSEC_TRY(loop_.Run(Keep(std::move(task), result)));
    return result;
  }

 private:
  template <typename T>
  static Task<> Keep(Task<T> task, Result<T>& result) {
    result = co_await std::move(task);
    co_return Ok();
  }

  std::string folder_ = testing::TempDir() + "dsec-" + RandomHex(8);
  Loop loop_;
};

}  // namespace dsec
