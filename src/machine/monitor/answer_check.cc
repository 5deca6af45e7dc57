#include "machine/monitor/answer_check.h"

#include <algorithm>

namespace dsec::machine {
namespace {

using wire::Kind;
using wire::Tag;

Failure Impossible() {
  return Fail(Code::kSandboxBroken, "the machine's guest gave an impossible answer");
}

Message Excused(const Message& answer) {
  Error error = wire::DecodeError(answer);
  const bool ours = Describe(error.code).fault == Fault::kPlatform ||
                    error.code == Code::kSandboxStopped || error.code == Code::kUnauthenticated;
  if (ours) error = {Code::kSandboxBroken, "the machine's guest failed: " + error.message};
  return wire::Encode(error);
}

// The node takes CPUs for its own, and stores the rest.
Message PlainProcess(const Message& answer) {
  constexpr size_t kLongest = 1024;
  return Message(Kind::kProcess)
      .Add(Tag::kId, answer.View(Tag::kId).substr(0, kLongest))
      .AddInt(Tag::kPid, answer.Int(Tag::kPid))
      .Add(Tag::kText, answer.View(Tag::kText).substr(0, kLongest))
      .AddFlag(Tag::kBusy, answer.Has(Tag::kBusy))
      .AddFlag(Tag::kTerminal, answer.Has(Tag::kTerminal));
}

}  // namespace

AnswerCheck::AnswerCheck(const Message& request, int64_t max_output) {
  const Kind kind = request.Kind<Kind>();
  if (kind == Kind::kStart && request.Has(Tag::kBackground)) {
    closing_ = Kind::kProcess;
  } else if (kind == Kind::kStart || kind == Kind::kWait || kind == Kind::kAttach) {
    if (kind != Kind::kStart) opening_ = kind == Kind::kWait ? Kind::kProcess : Kind::kOk;
    if (kind != Kind::kAttach) most_bytes_ = max_output;
    repeated_ = Kind::kOutput;
    closing_ = Kind::kResult;
  } else if (kind == Kind::kReadFile || kind == Kind::kReadArchive) {
    opening_ = Kind::kOk;
    repeated_ = Kind::kData;
    // A tar has headers too.
    most_bytes_ = 2 * request.Int(Tag::kTotal);
  } else if (kind == Kind::kList || kind == Kind::kListDirectory) {
    repeated_ = kind == Kind::kList ? Kind::kProcess : Kind::kFile;
  } else if (kind == Kind::kStat || kind == Kind::kFindUser) {
    closing_ = Kind::kFile;
  } else if (kind == Kind::kWatch) {
    opening_ = Kind::kOk;
    repeated_ = Kind::kChanges;
    closing_ = Kind::kError;
  }
}

Result<> AnswerCheck::Count(const Message& answer) {
  constexpr int64_t kMostProcesses = 50'000;
  const int64_t size = std::ssize(answer.View(Tag::kBytes));
  int64_t& bytes = bytes_.at(answer.Int(Tag::kStream) == 0 ? 0 : 1);
  bytes += size;
  ++repeats_;
  if (answer.Is(Kind::kChanges)) return wire::DecodeChanges(answer) ? Ok() : Impossible();
  const bool has_bytes = answer.Is(Kind::kData) || answer.Is(Kind::kOutput);
  const bool sound = has_bytes ? size > 0 && bytes <= most_bytes_ && answer.Int(Tag::kOffset) >= 0
                               : !answer.Is(Kind::kProcess) || repeats_ <= kMostProcesses;
  return sound ? Ok() : Impossible();
}

Result<Message> AnswerCheck::Admit(const Message& answer) {
  if (answer.Is(Kind::kError)) {
    complete_ = true;
    return Excused(answer);
  }
  if (opening_) {
    if (!answer.Is(*std::exchange(opening_, std::nullopt))) return Impossible();
  } else if (answer.Is(closing_)) {
    complete_ = true;
  } else if (repeated_ && answer.Is(*repeated_)) {
    DSEC_TRY(Count(answer));
  } else {
    return Impossible();
  }
  if (answer.Is(Kind::kProcess)) return PlainProcess(answer);
  if (answer.Is(Kind::kOk)) return Message(Kind::kOk).AddFlag(Tag::kBusy, answer.Has(Tag::kBusy));
  return answer;
}

}  // namespace dsec::machine
