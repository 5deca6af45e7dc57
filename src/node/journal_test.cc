#include "node/journal.h"

#include <gmock/gmock.h>

#include "base/files.h"
#include "base/text.h"
#include "wire/protocol.h"

namespace dsec::node {
namespace {

class JournalTest : public testing::Test {
 protected:
  void TearDown() override { unlink(path.c_str()); }

  Journal Open(int64_t limit = 1 << 20) {
    Journal journal(path, limit, workers);
    EXPECT_TRUE(loop.Run(journal.Load()));
    return journal;
  }
  void Append(Journal& journal, const std::string& op_id, const std::string& out) {
    const Answer answer{Message(wire::Kind::kResult), {out, "err"}};
    EXPECT_TRUE(loop.Run(journal.Finish(Journal::kUnlisted, {op_id, "digest"}, answer, secrets)));
  }
  int64_t Begin(Journal& journal, const std::string& op_id) {
    int64_t seq = -1;
    const Operation operation{"exec", op_id, {"{}"}};
    EXPECT_TRUE(loop.Run(Keep(journal.Begin(operation, {op_id, "digest"}), seq)));
    return seq;
  }
  static Task<> Keep(Task<int64_t> beginning, int64_t& seq) {
    DSEC_CO_LET(seq, co_await std::move(beginning));
    co_return Ok();
  }
  Result<std::string> Read(Journal& journal, const std::string& op_id,
                           const char* digest = "digest") {
    std::string text;
    DSEC_TRY(loop.Run(Join(journal.Read(op_id, digest, secrets), text)));
    return text;
  }
  static Task<> Join(Task<Answer> reading, std::string& text) {
    DSEC_CO_LET(const Answer answer, co_await std::move(reading));
    text = answer.output[0] + "|" + answer.output[1];
    co_return Ok();
  }

  const std::string path = testing::TempDir() + "dsec-" + RandomHex(8);
  const StringMap secrets = {{"A", "hunter2"}, {"B", "my-hunter2-too"}, {"C", ""}};
  Loop loop;
  Workers workers{1};
};

TEST_F(JournalTest, ACrashAtAnyByteLosesOnlyTheEntryBeingWritten) {
  Journal journal = Open();
  Append(journal, "a", "first");
  const size_t first_end = ReadFile(AT_FDCWD, path).value().size();
  Append(journal, "b", "second");
  const std::string whole = ReadFile(AT_FDCWD, path).value();
  for (size_t size = 0; size <= whole.size(); ++size) {
    ASSERT_TRUE(WriteFile(AT_FDCWD, path, whole.substr(0, size)));
    Journal cut = Open();
    ASSERT_EQ(cut.Has("a"), size >= first_end);
    ASSERT_EQ(cut.Has("b"), size == whole.size());
    Append(cut, "c", "third");
    Journal again = Open();
    ASSERT_EQ(Read(again, "c").value(), "third|err");
  }
}

TEST_F(JournalTest, SecretsAreNotStoredYetComeBack) {
  Journal journal = Open();
  Append(journal, "a", "hunter2 my-hunter2-too hunter2");
  EXPECT_THAT(ReadFile(AT_FDCWD, path).value(), testing::Not(testing::HasSubstr("hunter")));
  EXPECT_EQ(Read(journal, "a").value(), "hunter2 my-hunter2-too hunter2|err");
}

TEST_F(JournalTest, AnotherRequestUnderTheSameIdClashes) {
  Journal journal = Open();
  Append(journal, "a", "out");
  EXPECT_EQ(Read(journal, "a", "other").error().code, Code::kConflict);
}

TEST_F(JournalTest, NearItsLimitItStillRemembersThatACommandRan) {
  Journal journal = Open(1000);
  Append(journal, "loud", std::string(2000, 'x'));
  EXPECT_EQ(Read(journal, "loud").error().code, Code::kResultExpired);
  EXPECT_TRUE(journal.CheckRoom());
  for (int i = 0; i < 30; ++i) Append(journal, std::to_string(i), "");
  EXPECT_FALSE(journal.CheckRoom());
}

TEST_F(JournalTest, WhatHasBegunIsPendingAfterACrashUntilItEndsOrIsWithdrawn) {
  Journal journal = Open();
  EXPECT_EQ(Begin(journal, "a"), 1);
  EXPECT_EQ(Begin(journal, "b"), 2);
  Journal again = Open();
  EXPECT_EQ(again.Pending("a"), "digest");
  EXPECT_EQ(Begin(again, "a"), 1);
  Append(again, "a", "out");
  ASSERT_TRUE(loop.Run(again.Withdraw(2, "b", {Code::kNotFound, "no hunter2"}, secrets)));
  Journal last = Open();
  EXPECT_FALSE(last.Pending("a") || last.Pending("b") || last.Has("b"));
  EXPECT_EQ(Begin(last, "b"), 3);
  EXPECT_THAT(ReadFile(AT_FDCWD, path).value(), testing::Not(testing::HasSubstr("hunter")));
}

TEST_F(JournalTest, TheFirstFormatIsReadAndContinued) {
  enum class Old : uint8_t { kEntry = 1, kId = 1, kDigest, kAnswer, kSize, kMasks };
  Message entry(Old::kEntry);
  entry.Add(Old::kId, "a").Add(Old::kDigest, "digest");
  entry.Add(Old::kAnswer, Message(wire::Kind::kResult).Bytes());
  entry.AddInt(Old::kSize, 3).Add(Old::kMasks, "").AddInt(Old::kSize, 3).Add(Old::kMasks, "");
  ASSERT_TRUE(WriteFile(AT_FDCWD, path, "dsec journal 1\n" + entry.Bytes() + "outerr"));
  Journal journal = Open();
  EXPECT_EQ(Begin(journal, "b"), 1);
  Journal again = Open();
  EXPECT_EQ(Read(again, "a").value(), "out|err");
  EXPECT_TRUE(ReadFile(AT_FDCWD, path).value().starts_with("dsec journal 2\n"));
}

TEST_F(JournalTest, ANewerFormatIsRefusedAndLeftAlone) {
  ASSERT_TRUE(WriteFile(AT_FDCWD, path, "dsec journal 3\nmore"));
  Journal journal(path, 1000, workers);
  EXPECT_FALSE(loop.Run(journal.Load()));
  EXPECT_EQ(ReadFile(AT_FDCWD, path).value(), "dsec journal 3\nmore");
}

}  // namespace
}  // namespace dsec::node
