#include "node/results.h"

#include <fmt/format.h>

#include "base/log.h"
#include "metrics/catalog.h"
#include "node/masking.h"
#include "node/network.h"
#include "node/reclaiming.h"

namespace dsec::node {
namespace {

constexpr double kHeartbeat = 5;

bool Succeeded(const Message& result) {
  return !result.Has(Tag::kTimedOut) && result.Has(Tag::kExitCode) &&
         result.Int(Tag::kExitCode) == 0;
}

Span SpanOf(const Message& result) {
  const std::vector<Span> spans = SpansOf(result, Tag::kSpan);
  return spans.empty() ? Span() : spans.front();
}

double StalledOf(const Message& result) {
  // In whole microseconds, so that a stored copy of the sum equals it.
  const double micros = static_cast<double>(result.Int(Tag::kStalled)) +
                        static_cast<double>(result.Int(Tag::kStoreWait)) +
                        static_cast<double>(result.Int(Tag::kReclaimWait)) +
                        static_cast<double>(result.Int(Tag::kOutageWait));
  return std::min(micros / 1e6, result.Seconds(Tag::kDuration));
}

// Its span is on the host's clock, and its duration on one that stands still in a pause.
double PausedOf(const Message& result) {
  constexpr int64_t kNoise = 10;  // From rounding.
  const std::vector<int64_t> span = result.Ints(Tag::kSpan);
  const int64_t micros = span.size() < 2 ? 0 : span[1] - span[0] - result.Int(Tag::kDuration);
  return micros > kNoise ? static_cast<double>(micros) / 1e6 : 0;
}

// The layers know how long anybody waited for the store, and the guest how long this sandbox
// waited for any disk. The command can have waited no longer than either.
Result<> AddStoreWait(Message& result, const Host& host, Link& link) {
  using End = EndedWork::End;
  const double duration = result.Seconds(Tag::kDuration);
  const double idle = std::max(duration - result.Seconds(Tag::kCpuTime), 0.0);
  EndedWork work{.end = Succeeded(result) ? End::kSucceeded : End::kFailed,
                 .duration = duration,
                 .io_wait = result.Has(Tag::kIoWait) ? result.Seconds(Tag::kIoWait) : idle};
  if (result.Has(Tag::kTimedOut)) work.end = End::kTimedOut;
  const auto [begin, end] = SpanOf(result);
  DSEC_LET(const double waited, JudgeWaits(link.Guard()->WaitsBetween(begin, end), work,
                                           host.settings.node.max_stall_share));
  result.AddSeconds(Tag::kStoreWait, waited);
  return {};
}

// What was for the store has been counted.
void AddReclaimWait(Message& result, Sandbox& box) {
  const double io_wait = result.Seconds(Tag::kIoWait) - result.Seconds(Tag::kStoreWait);
  const double blamed =
      BlameForMemory(box, SpanOf(result).start, result.Seconds(Tag::kMemoryWait), io_wait) +
      BlameForSwapping(box, result.Seconds(Tag::kCpuTime));
  if (blamed > 0) result.AddSeconds(Tag::kReclaimWait, blamed);
}

// The guest knows when the command waited for its caller, and the node when no caller could come.
void AddOutageWait(Message& result, const Troubles& troubles) {
  double held = 0;
  for (const Span& span : SpansOf(result, Tag::kHeld)) held += troubles.OutageDuring(span);
  if (held == 0) return;
  // Holds on input and on output may overlap, and one that computed meanwhile was not waiting.
  const double away = troubles.OutageDuring(SpanOf(result));
  const double idle = std::max(result.Seconds(Tag::kDuration) - result.Seconds(Tag::kCpuTime), 0.0);
  result.AddSeconds(Tag::kOutageWait, std::min({held, away, idle}));
}

// Whatever the exit code: a grader that cannot write its file may well exit with 0.
Result<> Excuse(const Message& result, Host& host) {
  const bool timed_out = result.Has(Tag::kTimedOut);
  if (result.Has(Tag::kKilledByHost)) return KilledByHost();
  const double stalled = StalledOf(result);
  const double duration = result.Seconds(Tag::kDuration);
  if (timed_out && stalled > duration * host.settings.node.max_stall_share) {
    return Fail(
        Code::kStalled,
        fmt::format("the command timed out after {:.3f} s, but the node kept it waiting for "
                    "{:.3f} s of them",
                    duration, stalled));
  }
  const Result<> supplied = host.troubles.CheckShortages(SpanOf(result));
  if (!supplied) return Fail("the command's result cannot be trusted", supplied.error());
  return {};
}

Outcome OutcomeOf(const Message& result) {
  if (result.Has(Tag::kTimedOut)) return Outcome::kTimeout;
  if (result.Has(Tag::kOutOfMemory)) return Outcome::kOom;
  return result.Has(Tag::kExitCode) ? Outcome::kExited : Outcome::kSignaled;
}

void CountCommand(const Message& result, bool fair) {
  metrics::Catalog& all = metrics::All();
  all.commands.Add({fair ? NameOf(OutcomeOf(result)) : "platform_fault"});
  // A virtual machine's guest may claim anything.
  all.command_seconds.Observe({}, std::max(result.Seconds(Tag::kDuration), 0.0));
  all.command_stalled_seconds.Add({}, std::max(StalledOf(result), 0.0));
}

class Follower : public OutputSource {
 public:
  Follower(const Use& use, std::string process, std::unique_ptr<Link> link, CpuPicker::Lease cpus)
      : use_(use), process_(std::move(process)), link_(std::move(link)), cpus_(std::move(cpus)) {}

  Task<OutputEvent> Next() override {
    DSEC_CO_LET(std::optional<Message> message, co_await link_->Poll(kHeartbeat));
    if (!message) co_return Heartbeat();
    if (message->Is(Kind::kOutput)) {
      co_return OutputChunk{message->Int(Tag::kStream) == 0 ? Stream::kStdout : Stream::kStderr,
                            message->Int(Tag::kOffset), message->Text(Tag::kBytes)};
    }
    DSEC_CO_LET(Message verdict, co_await JudgeOnce(*use_, process_, std::move(*message), *link_));
    DSEC_CO_LET(CommandResult result, ToResult({std::move(verdict)}));
    co_return result;
  }

 private:
  Use use_;
  std::string process_;
  std::unique_ptr<Link> link_;
  CpuPicker::Lease cpus_;
};

}  // namespace

Task<std::optional<Answer>> Collect(Link& link, double seconds, bool callers, int64_t max_output) {
  std::array<std::string, 2> output;
  while (true) {
    auto waiting = callers ? link.Poll(seconds) : link.Await(seconds);
    DSEC_CO_LET(std::optional<Message> message, co_await std::move(waiting));
    if (!message) co_return std::nullopt;
    if (!message->Is(Kind::kOutput)) co_return Answer{std::move(*message), std::move(output)};
    std::string& kept = output.at(message->Int(Tag::kStream) == 0 ? 0 : 1);
    kept += message->View(Tag::kBytes);
    if (std::ssize(kept) > max_output) co_return Unexpected();
    seconds = kGuestPatience;  // It has ended, and the rest follows at once.
  }
}

Message Judge(Message last, Host& host, Link& link) {
  if (last.Has(Tag::kAlone)) link.Guard()->SawNoProcess();
  Result<> fair = link.Guard()->Check();
  if (fair && last.Is(Kind::kResult)) fair = AddStoreWait(last, host, link);
  if (fair && last.Is(Kind::kResult)) {
    host.troubles.Look();
    AddReclaimWait(last, link.Box());
    AddOutageWait(last, host.troubles);
    fair = Excuse(last, host);
    if (fair) fair = CheckNetworkSince(link.Box(), SpanOf(last).start, SpanOf(last).end);
  }
  if (last.Is(Kind::kResult)) CountCommand(last, fair.has_value());
  return fair ? std::move(last) : wire::Encode(fair);
}

Task<Message> JudgeOnce(Sandbox& box, std::string process, Message last, Link& link) {
  if (!last.Is(Kind::kResult)) co_return last;
  const std::string key = VerdictKey(process);
  const StringMap no_secrets;
  DSEC_CO_TRY(co_await box.journal.Load());
  const Turns::Turn turn = co_await box.host.turns.Take(box.record.handle + key);
  if (box.journal.Has(key)) {
    if (last.Has(Tag::kAlone)) link.Guard()->SawNoProcess();
    DSEC_CO_LET(Answer stored, co_await box.journal.Read(key, std::nullopt, no_secrets));
    co_return std::move(stored.last);
  }
  Answer verdict{Judge(std::move(last), box.host, link)};
  const Operation operation{"wait", "", JsonObject().Add("process", process).Finish()};
  const Journal::Claim claim{key};
  const Result<int64_t> seq = co_await box.journal.Begin(operation, claim);
  const Result<> stored =
      co_await box.journal.Finish(seq.value_or(Journal::kUnlisted), claim, verdict, no_secrets);
  log::IfFailed("store a verdict", stored);
  co_return std::move(verdict.last);
}

Result<CommandResult> ToResult(Answer answer) {
  const Message& last = answer.last;
  if (last.Is(Kind::kError)) return Fail(wire::DecodeError(last));
  const std::vector<int64_t> totals = last.Ints(Tag::kTotal);
  if (!last.Is(Kind::kResult) || totals.size() != 2) return Unexpected();
  CommandResult result{.outcome = OutcomeOf(last),
                       .out = {std::move(answer.output[0]), totals[0]},
                       .err = {std::move(answer.output[1]), totals[1]},
                       .duration = last.Seconds(Tag::kDuration),
                       .cpu_time = last.Seconds(Tag::kCpuTime),
                       .stalled = StalledOf(last),
                       .paused = PausedOf(last),
                       .shell_exited = last.Has(Tag::kShellExited)};
  if (result.outcome == Outcome::kExited) {
    result.exit_code = static_cast<int>(last.Int(Tag::kExitCode));
  } else if (result.outcome == Outcome::kSignaled) {
    result.signal = static_cast<int>(last.Int(Tag::kNumber));
  }
  return result;
}

ProcessInfo ToProcess(const Message& process) {
  return {.id = process.Text(Tag::kId),
          .pid = static_cast<int>(process.Int(Tag::kPid)),
          .command = process.Text(Tag::kText),
          .running = process.Has(Tag::kBusy),
          .terminal = process.Has(Tag::kTerminal)};
}

Message MaskTitle(const Message& process, const StringMap& secrets) {
  return Message(Kind::kProcess)
      .Add(Tag::kId, process.View(Tag::kId))
      .Add(Tag::kPid, process.View(Tag::kPid))
      .Add(Tag::kText, Masked(process.Text(Tag::kText), secrets))
      .AddFlag(Tag::kBusy, process.Has(Tag::kBusy))
      .AddFlag(Tag::kTerminal, process.Has(Tag::kTerminal));
}

std::unique_ptr<OutputSource> Follow(const Use& use, std::string process,
                                     std::unique_ptr<Link> link, CpuPicker::Lease cpus) {
  return std::make_unique<Follower>(use, std::move(process), std::move(link), std::move(cpus));
}

}  // namespace dsec::node
