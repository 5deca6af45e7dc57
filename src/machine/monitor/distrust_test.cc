#include <gtest/gtest.h>

#include "machine/monitor/answer_check.h"
#include "machine/monitor/runs.h"

// Nothing that a machine's guest says can make a result the platform's fault.
namespace dsec::machine {
namespace {

using wire::Kind;
using wire::Tag;

Message Output(size_t size) {
  return Message(Kind::kOutput).Add(Tag::kBytes, std::string(size, 'x'));
}

Result<> AdmitAll(const Message& request, const std::vector<Message>& answers) {
  AnswerCheck check(request, 100);
  for (const Message& answer : answers) DSEC_TRY(check.Admit(answer));
  return check.Complete() ? Ok() : Fail(Code::kStillRunning, "incomplete");
}

TEST(AnswerCheck, TakesOnlyWhatTheRequestAllows) {
  const Message start(Kind::kStart);
  const Message read = Message(Kind::kReadFile).AddInt(Tag::kTotal, 4);
  const Message ok(Kind::kOk);
  const Message result(Kind::kResult);
  EXPECT_TRUE(AdmitAll(start, {Output(60), Output(40), result}));
  EXPECT_TRUE(AdmitAll(read, {ok, Message(Kind::kData).Add(Tag::kBytes, "data"), ok}));
  const Message change = Message(Kind::kChanges).Add(Tag::kPath, "name");
  const std::vector<std::pair<Message, std::vector<Message>>> impossible = {
      {Message(Kind::kWatch), {ok, ok}},
      {Message(Kind::kWatch), {ok, change}},
      {Message(Kind::kWatch), {ok, Message(change).AddInt(Tag::kChange, 5)}},
      {start, {Output(60), Output(41)}},
      {start, {ok}},
      {start, {Output(0)}},
      {Message(Kind::kWait), {result}},
      {Message(Kind::kStat), {ok}},
      {read, {ok, Message(Kind::kData)}},
      {read, {ok, Message(Kind::kData).Add(Tag::kBytes, "more than all")}},
      {Message(Kind::kList), std::vector<Message>(50'001, Message(Kind::kProcess))}};
  for (const auto& [request, answers] : impossible) {
    const Result<> admitted = AdmitAll(request, answers);
    ASSERT_FALSE(admitted);
    EXPECT_EQ(admitted.error().code, Code::kSandboxBroken);
  }
}

TEST(AnswerCheck, NoErrorBlamesThePlatform) {
  for (const CodeInfo& info : AllCodes()) {
    AnswerCheck check(Message(Kind::kStat), 0);
    const Error passed =
        wire::DecodeError(check.Admit(wire::Encode(Error{info.code, "so I say"})).value());
    EXPECT_NE(Describe(passed.code).fault, Fault::kPlatform) << info.name;
  }
}

TEST(Runs, TheHostsFiguresReplaceTheGuests) {
  guest::Meter meter;
  Runs runs(meter);
  runs.Begin(Message(Kind::kStart).Add(Tag::kId, "a").AddSeconds(Tag::kTimeout, 1000));
  EXPECT_TRUE(runs.ForegroundRunning());
  Message claimed(Kind::kResult);
  claimed.AddInt(Tag::kExitCode, 999).AddFlag(Tag::kTimedOut).AddFlag(Tag::kKilledByHost);
  for (const Tag tag : {Tag::kDuration, Tag::kStalled, Tag::kIoWait, Tag::kStoreWait, Tag::kHeld}) {
    claimed.AddSeconds(tag, 900);
  }
  const Message result = runs.Complete("a", claimed);
  EXPECT_EQ(result.Int(Tag::kExitCode), 255);
  EXPECT_LT(result.Seconds(Tag::kDuration), 900);
  for (const Tag tag : {Tag::kStalled, Tag::kIoWait}) EXPECT_EQ(result.Int(tag), 0);
  for (const Tag tag : {Tag::kTimedOut, Tag::kKilledByHost, Tag::kStoreWait, Tag::kHeld}) {
    EXPECT_FALSE(result.Has(tag));
  }
  EXPECT_EQ(result.Ints(Tag::kTotal).size(), 2);
  EXPECT_FALSE(runs.ForegroundRunning());
}

TEST(Runs, OldBackgroundProcessesAreForgottenAndThenGiveNoResult) {
  guest::Meter meter;
  Runs runs(meter);
  const Message start =
      Message(Kind::kStart).AddFlag(Tag::kBackground).AddSeconds(Tag::kTimeout, 1e9);
  const Message ended(Kind::kResult);
  runs.Begin(Message(start).Add(Tag::kId, "service"));
  for (size_t i = 0; i < Runs::kMostRemembered; ++i) {
    runs.Begin(Message(start).Add(Tag::kId, "judged " + std::to_string(i)));
    runs.Complete("judged " + std::to_string(i), ended);
  }
  EXPECT_TRUE(runs.Knows("service"));
  EXPECT_FALSE(runs.Knows("judged 0"));

  for (size_t i = 0; i < Runs::kMostRemembered; ++i) {
    runs.Begin(Message(start).Add(Tag::kId, std::to_string(i)));
  }
  EXPECT_EQ(wire::DecodeError(runs.Complete("service", ended)).code, Code::kResultExpired);
  EXPECT_TRUE(runs.Complete(std::to_string(Runs::kMostRemembered - 1), ended).Is(Kind::kResult));
}

TEST(Runs, OpenInputIsAHoldOnlyIfTheGuestWaitedForIt) {
  guest::Meter meter;
  Runs runs(meter);
  for (const char* id : {"deaf", "hungry"}) {
    runs.Begin(Message(Kind::kStart).Add(Tag::kId, id).AddFlag(Tag::kKeepOpen));
  }
  EXPECT_FALSE(runs.Complete("deaf", Message(Kind::kResult)).Has(Tag::kHeld));
  const Message result =
      runs.Complete("hungry", Message(Kind::kResult).AddSeconds(Tag::kHeld, 900));
  EXPECT_EQ(result.Ints(Tag::kHeld), result.Ints(Tag::kSpan));
}

}  // namespace
}  // namespace dsec::machine
