#include "workflow/judge/judge.h"

#include <fmt/format.h>

#include <array>

#include "base/fan_out.h"
#include "base/text.h"

namespace dsec::judge {
namespace {

constexpr size_t kMaxCases = 10'000;
constexpr size_t kShownOutput = 4 << 10;

Result<> CheckSubmission(const Submission& submission, int64_t max_output) {
  const std::vector<Case>& cases = submission.cases;
  // With none, any program would be accepted.
  if (cases.empty()) return Fail(Code::kInvalidArgument, "there must be at least one case");
  if (cases.size() > kMaxCases) {
    return Fail(Code::kLimitExceeded,
                fmt::format("{} cases are more than the {} allowed", cases.size(), kMaxCases));
  }
  if (submission.comparison.tolerance < 0) {
    return Fail(Code::kInvalidArgument, "tolerance must not be negative");
  }
  for (size_t i = 0; i < cases.size(); ++i) {
    if (std::ssize(cases[i].expected) <= max_output) continue;
    return Fail(Code::kLimitExceeded,
                fmt::format("cases[{}] expects {} bytes, and max_output allows a program {}", i,
                            cases[i].expected.size(), max_output));
  }
  return {};
}

Verdict Decide(const CommandResult& run, std::string_view expected, const Submission& submission) {
  // First, because an endless flood also runs out of time.
  if (std::ssize(run.out.kept) < run.out.total) return Verdict::kOutputLimit;
  if (run.outcome == Outcome::kOom) return Verdict::kMemoryLimit;
  if (run.outcome == Outcome::kTimeout) return Verdict::kTimeLimit;
  if (run.exit_code != 0) return Verdict::kRuntimeError;
  return Matches(run.out.kept, expected, submission.comparison) ? Verdict::kAccepted
                                                                : Verdict::kWrongAnswer;
}

void Shorten(Output& output) {
  if (output.kept.size() <= kShownOutput) return;
  // A swap, because assigning would keep the large buffer.
  std::string ends = output.kept.substr(0, kShownOutput / 2);
  output.kept.swap(ends.append(LastBytes(output.kept, kShownOutput / 2)));
}

// Says whether later cases are still needed.
Task<bool> RunCase(Executable& executable, Submission& submission, size_t index, CaseResult& result,
                   const Wanted& wanted) {
  if (!wanted()) co_return Fail(Code::kInvalidArgument, "the client no longer waits");
  Case& one = submission.cases[index];
  RunSpec spec{.input = std::move(one.input), .limits = submission.limits, .wanted = wanted};
  DSEC_CO_LET(CallResult run, co_await executable.Run(std::move(spec)));
  result.verdict = Decide(run.command, one.expected, submission);
  Shorten(run.command.out);
  Shorten(run.command.err);
  result.run = std::move(run);
  co_return result.verdict == Verdict::kAccepted || !submission.stop_at_first_failure;
}

void Tally(Judgement& judgement, bool stop_at_first_failure) {
  for (CaseResult& result : judgement.cases) {
    const bool has_failed = judgement.verdict != Verdict::kAccepted;
    // Which later cases happened to be under way depends on the node, and the answer must not.
    if (has_failed && stop_at_first_failure) result = {};
    if (!has_failed) judgement.verdict = result.verdict;
    if (result.verdict == Verdict::kAccepted) ++judgement.passed;
  }
}

}  // namespace

std::string_view NameOf(Verdict verdict) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"accepted", "wrong_answer", "time_limit", "memory_limit", "output_limit", "runtime_error",
       "compile_error", "skipped"});
  return kNames.at(static_cast<size_t>(verdict));
}

Task<Judgement> Judge::Run(Caller caller, Submission submission, Wanted wanted) {
  DSEC_CO_TRY(
      CheckSubmission(submission, submission.limits.max_output.value_or(default_max_output_)));
  submission.program.wanted = wanted;
  DSEC_CO_LET(const auto executable,
              co_await calls_.Compile(std::move(caller), std::move(submission.program)));
  Judgement judgement{.compilation = executable->Compilation()};
  judgement.cases.resize(submission.cases.size());
  if (!executable->Runnable()) {
    judgement.verdict = Verdict::kCompileError;
    for (CaseResult& result : judgement.cases) result.verdict = Verdict::kCompileError;
    co_return judgement;
  }
  const IndexedWork work = [&](size_t index) {
    return RunCase(*executable, submission, index, judgement.cases[index], wanted);
  };
  DSEC_CO_TRY(co_await FanOut(loop_, submission.cases.size(), calls_.Parallelism(), work));
  Tally(judgement, submission.stop_at_first_failure);
  co_return judgement;
}

}  // namespace dsec::judge
