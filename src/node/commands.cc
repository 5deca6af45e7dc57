#include "node/commands.h"

#include <csignal>

#include "base/log.h"
#include "base/sha256.h"
#include "node/checks.h"
#include "node/network.h"
#include "node/operations.h"
#include "node/recording.h"
#include "node/results.h"

namespace dsec::node {
namespace {

constexpr std::string_view kNoResult = "null";

int64_t MaxOutput(const Sandbox& box) { return box.host.settings.sandbox.max_output_mb << 20; }

Message About(Kind kind, const std::string& id) { return Message(kind).Add(Tag::kId, id); }

void AddContext(Message& request, const ProcessContext& context) {
  request.Add(Tag::kCwd, context.cwd).Add(Tag::kUser, context.user);
  AddVariables(request, Tag::kEnv, context.env);
}

// Adds the digest of all that the caller chose, and then what the node chooses.
CpuPicker::Lease Seal(Sandbox& box, Message& request) {
  request.Add(Tag::kDigest, Sha256Hex(request.Bytes()));
  if (!request.Has(Tag::kMaxOutput)) request.AddInt(Tag::kMaxOutput, MaxOutput(box));
  CpuPicker::Lease lease = box.host.cpus.Pick(box.record.info.limits.cpus,
                                              request.Has(Tag::kBackground), IsLatency(box));
  for (const int cpu : *lease) request.AddInt(Tag::kCpu, cpu);
  return lease;
}

// Gives the command an op_id if it has none.
Result<Message> StartRequest(const Sandbox& box, Command& command) {
  DSEC_TRY(CheckCommand(command, MaxOutput(box)));
  DSEC_LET(command.op_id, CheckOpId(command.op_id));
  Message request = About(Kind::kStart, command.op_id);
  if (const auto* script = std::get_if<std::string>(&command.line)) {
    request.Add(Tag::kScript, *script);
  } else {
    for (const std::string& argument : std::get<std::vector<std::string>>(command.line)) {
      request.Add(Tag::kArgument, argument);
    }
  }
  AddContext(request, command.context);
  request.Add(Tag::kBytes, command.input)
      .AddFlag(Tag::kKeepOpen, command.keep_input_open)
      .AddFlag(Tag::kLossless, command.lossless)
      .AddFlag(Tag::kMerge, command.merge_stderr);
  if (command.timeout) request.AddSeconds(Tag::kTimeout, *command.timeout);
  if (command.max_output) request.AddInt(Tag::kMaxOutput, *command.max_output);
  if (command.terminal) {
    request.AddInt(Tag::kRows, command.terminal->rows).AddInt(Tag::kCols, command.terminal->cols);
  }
  return request;
}

// Counts a request for an op_id while it is on its way to the guest or back.
class Asking {
 public:
  Asking(Sandbox& box, std::string op_id) : box_(box), op_id_(std::move(op_id)) {
    ++box_.asking[op_id_];
  }
  Asking(const Asking&) = delete;
  Asking& operator=(const Asking&) = delete;
  ~Asking() {
    if (--box_.asking[op_id_] == 0) box_.asking.erase(op_id_);
  }
  bool Alone() const { return box_.asking[op_id_] == 1; }

 private:
  Sandbox& box_;
  std::string op_id_;
};

// Returns the command's place in the journal, which is that of an earlier try if one is pending.
Task<int64_t> Announce(Sandbox& box, const Message& request, const Command& command,
                       const StringMap& secrets) {
  const Journal::Claim claim{command.op_id, request.Text(Tag::kDigest)};
  const std::optional<std::string> pending = box.journal.Pending(claim.key);
  if (pending && *pending != claim.digest) co_return wire::Clash(claim.key);
  if (!pending) DSEC_CO_TRY(box.journal.CheckRoom());
  const char* const op = request.Has(Tag::kBackground) ? "spawn" : "exec";
  const Operation operation = request.Has(Tag::kShell)
                                  ? DescribeShellRun(request.Text(Tag::kShell), command, secrets)
                                  : DescribeCommand(op, command, secrets);
  DSEC_CO_LET(const int64_t seq, co_await box.journal.Begin(operation, claim));
  if (pending || command.input.empty()) co_return seq;
  TextSource input(command.input);
  RecordedContent recorded(box, seq, secrets, input);
  DSEC_CO_TRY(co_await recorded.Read());
  DSEC_CO_TRY(co_await recorded.Read());
  co_return seq;
}

// At every moment the guest or the journal knows an op_id that was started: the guest forgets it
// only after the journal has it, and only when no other request for it could still arrive.
Task<Answer> StartOnce(Sandbox& box, Message request, const Command& command, double patience) {
  const CpuPicker::Lease cpus = Seal(box, request);
  const std::string& op_id = command.op_id;
  const Journal::Claim claim{op_id, request.Text(Tag::kDigest)};
  DSEC_CO_TRY(co_await box.journal.Load());
  DSEC_CO_LET(const StringMap* secrets, co_await SecretsOf(box));
  if (Alive(box) && NetworkIsBroken(box)) DSEC_CO_TRY(co_await MendNetwork(box));
  Turns::Turn turn = co_await box.host.turns.Take(box.record.handle + op_id);
  if (box.journal.Has(op_id)) co_return co_await box.journal.Read(op_id, claim.digest, *secrets);
  if (!Alive(box)) co_return Ended(box.record.info);
  const Asking asking(box, op_id);
  const bool first_try = !box.journal.Pending(op_id);
  DSEC_CO_LET(const int64_t seq, co_await Announce(box, request, command, *secrets));
  turn.reset();

  // A shortage that has just passed must not count against this command.
  if (box.host.troubles.ShortNow()) box.host.troubles.Look();
  const auto link = co_await Link::Open(box, request);
  if (!link && first_try && asking.Alone()) {
    log::IfFailed("store a refusal",
                  co_await box.journal.Withdraw(seq, op_id, link.error(), *secrets));
  }
  if (!link) co_return Fail(link.error());
  (*link)->GiveUpIf(command.caller_gone);
  DSEC_CO_LET(auto answer, co_await Collect(**link, patience, false, MaxOutput(box)));
  if (!answer) co_return Silent(patience);
  if (!Alive(box)) co_return Ended(box.record.info);
  Result<> stored;
  bool release = true;
  if (!answer->last.Is(Kind::kError)) {
    answer->last = Judge(std::move(answer->last), box.host, **link);
    if (answer->last.Is(Kind::kProcess)) answer->last = MaskTitle(answer->last, *secrets);
    stored = co_await box.journal.Finish(seq, claim, *answer, *secrets);
  } else if (answer->last.Has(Tag::kBusy)) {
    // A machine failed after it was given the command, which therefore must not run again.
    answer->last = wire::Encode(Blame(box.host, wire::DecodeError(answer->last)).value());
    stored = co_await box.journal.Finish(seq, claim, *answer, *secrets);
  } else {
    // It never ran, so its op_id may be tried again.
    const Error refusal = Blame(box.host, wire::DecodeError(answer->last)).value();
    answer->last = wire::Encode(refusal);
    release = refusal.code != Code::kConflict;
    stored = co_await box.journal.Withdraw(seq, op_id, refusal, *secrets);
  }
  log::IfFailed("store a result", stored);
  const Message notice = About(Kind::kRelease, op_id);
  // At worst the guest keeps the result.
  if (release && stored && asking.Alone()) std::ignore = co_await (*link)->Send(notice);
  co_return std::move(*answer);
}

// For a request with one answer, which the guest itself takes care not to carry out twice. A repeat
// is listed once.
Task<> AskAndRecord(Sandbox& box, const Message& request, const Operation& operation,
                    std::string_view result) {
  Journal::Claim claim;
  if (!operation.op_id.empty())
    claim.key = operation.op_id + "\n" + operation.op + request.Text(Tag::kId);
  DSEC_CO_LET(Recording recording, co_await Recording::Begin(box, operation, false, claim));
  const Result<Message> answer = co_await Link::Ask(box, request);
  const Json json{std::string(result)};
  co_await recording.End(answer, Done(json));
  co_return answer ? Ok() : Fail(answer.error());
}

JsonObject Naming(const std::string& process) {
  return std::move(JsonObject().Add("process", process));
}

// The guest forgets the oldest ended processes when their output piles up.
Task<bool> WasForgotten(Sandbox& box, const std::string& process, const Error& error) {
  if (error.code != Code::kNotFound) co_return false;
  DSEC_CO_TRY(co_await box.journal.Load());
  co_return box.journal.Has(process);
}

Failure Expired() {
  return Fail(Code::kResultExpired, "the process ended, and its output is no longer kept");
}

}  // namespace

Task<CommandResult> Exec(Use box, Command command) {
  DSEC_CO_LET(Message request, StartRequest(*box, command));
  const double patience = command.timeout.value_or(kForever) + kGuestPatience;
  DSEC_CO_LET(Answer answer, co_await StartOnce(*box, std::move(request), command, patience));
  co_return ToResult(std::move(answer));
}

Task<ProcessInfo> Spawn(Use box, Command command) {
  DSEC_CO_LET(Message request, StartRequest(*box, command));
  request.AddFlag(Tag::kBackground);
  DSEC_CO_LET(const Answer answer, co_await StartOnce(*box, std::move(request), command, kForever));
  if (answer.last.Is(Kind::kError)) co_return Fail(wire::DecodeError(answer.last));
  co_return ToProcess(answer.last);
}

Task<std::vector<ProcessInfo>> ListProcesses(Use box) {
  constexpr size_t kMaxProcesses = 100'000;
  DSEC_CO_LET(const StringMap* secrets, co_await SecretsOf(*box));
  const Message request(Kind::kList);
  DSEC_CO_LET(const auto link, co_await Link::Open(*box, request));
  for (std::vector<ProcessInfo> processes; processes.size() < kMaxProcesses;) {
    DSEC_CO_LET(const Message message, co_await link->Receive());
    if (!message.Is(Kind::kProcess)) co_return processes;
    processes.push_back(ToProcess(MaskTitle(message, *secrets)));
  }
  co_return Unexpected();
}

Task<std::unique_ptr<OutputSource>> Attach(Use box, std::string process, int64_t stdout_offset,
                                           int64_t stderr_offset) {
  if (stdout_offset < 0 || stderr_offset < 0) {
    co_return Fail(Code::kInvalidArgument, "an offset must not be negative");
  }
  Message request = About(Kind::kAttach, process);
  request.AddInt(Tag::kOffset, stdout_offset).AddInt(Tag::kOffset, stderr_offset);
  DSEC_CO_LET(auto link, co_await Link::Open(*box, request));
  const Result<Message> accepted = co_await link->Receive();
  if (!accepted) {
    DSEC_CO_LET(const bool forgotten, co_await WasForgotten(*box, process, accepted.error()));
    co_return forgotten ? Expired() : Fail(accepted.error());
  }
  co_return Follow(box, std::move(process), std::move(link),
                   box->host.cpus.Hold(accepted->Ints(Tag::kCpu), IsLatency(*box)));
}

Task<CommandResult> Wait(Use box, std::string process, std::optional<double> timeout) {
  if (timeout.value_or(0) < 0)
    co_return Fail(Code::kInvalidArgument, "timeout must not be negative");
  const std::string key = process + "\nresult";  // No op_id holds a line break.
  DSEC_CO_TRY(co_await box->journal.Load());
  DSEC_CO_LET(const StringMap* secrets, co_await SecretsOf(*box));
  if (!Alive(*box) && box->journal.Has(key)) {
    DSEC_CO_LET(Answer stored, co_await box->journal.Read(key, std::nullopt, *secrets));
    co_return ToResult(std::move(stored));
  }
  const Message request = About(Kind::kWait, process);
  DSEC_CO_LET(const auto link, co_await Link::Open(*box, request));
  // The timeout starts once the guest has looked, so that a slow node never hides a result.
  const Result<Message> accepted = co_await link->Receive();
  if (!accepted) {
    DSEC_CO_LET(const bool forgotten, co_await WasForgotten(*box, process, accepted.error()));
    const bool broken = accepted.error().code == Code::kSandboxBroken;
    if (!(forgotten || broken) || !box->journal.Has(key))
      co_return forgotten ? Expired() : Fail(accepted.error());
    DSEC_CO_LET(Answer stored, co_await box->journal.Read(key, std::nullopt, *secrets));
    co_return ToResult(std::move(stored));
  }
  const CpuPicker::Lease cpus = box->host.cpus.Hold(accepted->Ints(Tag::kCpu), IsLatency(*box));
  const double patience = accepted->Has(Tag::kBusy) ? timeout.value_or(kForever) : kGuestPatience;
  DSEC_CO_LET(std::optional<Answer> answer,
              co_await Collect(*link, patience, true, MaxOutput(*box)));
  if (!answer) co_return Fail(Code::kStillRunning, "the process is still running");
  DSEC_CO_LET(answer->last, co_await JudgeOnce(*box, process, std::move(answer->last), *link));
  const bool judged = box->journal.Has(VerdictKey(process));
  const int64_t seq = judged ? box->journal.SeqOf(VerdictKey(process)) : Journal::kUnlisted;
  const Journal::Claim claim{key};
  log::IfFailed("store a result", co_await box->journal.Finish(seq, claim, *answer, *secrets));
  co_return ToResult(std::move(*answer));
}

Task<> SendInput(Use box, std::string process, std::string op_id, ByteSource& input, bool close) {
  DSEC_CO_LET(op_id, CheckOpId(op_id));
  Message request = About(Kind::kInput, process);
  request.Add(Tag::kOperation, op_id).AddFlag(Tag::kKeepOpen, !close);
  DSEC_CO_LET(const auto link, co_await Link::Open(*box, request));
  // A repeat is listed once. If the first try was cut short, the journal has only some of it.
  const Journal::Claim claim{op_id + "\ninput" + process};
  DSEC_CO_TRY(co_await box->journal.Load());
  const bool repeat = box->journal.Has(claim.key) || box->journal.Pending(claim.key);
  const Operation operation{"input", op_id, Naming(process).Add("close", close).Finish()};
  DSEC_CO_LET(Recording recording, co_await Recording::Begin(*box, operation, true, claim));
  RecordedContent content(*box, repeat ? Journal::kUnlisted : recording.Seq(), recording.Secrets(),
                          input);
  const Result<> sent = co_await link->Upload(content, kForever);
  co_await recording.End(sent);
  if (sent) co_return Ok();
  DSEC_CO_LET(const bool forgotten, co_await WasForgotten(*box, process, sent.error()));
  co_return forgotten ? Fail(Code::kProcessEnded, "the process has ended") : Fail(sent.error());
}

Task<> Signal(Use box, std::string process, std::string op_id, int signal) {
  if (signal < 1 || signal >= NSIG)
    co_return Fail(Code::kInvalidArgument, "signal must be from 1 to 64");
  DSEC_CO_LET(op_id, CheckOpId(op_id));
  Message request = About(Kind::kSignal, process);
  request.Add(Tag::kOperation, op_id).AddInt(Tag::kNumber, signal);
  const Operation operation{"signal", op_id, Naming(process).Add("signal", signal).Finish()};
  co_return co_await AskAndRecord(*box, request, operation, kNoResult);
}

Task<> Resize(Use box, std::string process, TerminalSize size) {
  DSEC_CO_TRY(CheckTerminal(size));
  Message request = About(Kind::kResize, process);
  request.AddInt(Tag::kRows, size.rows).AddInt(Tag::kCols, size.cols);
  const Operation operation{"resize", "",
                            Naming(process).Add("rows", size.rows).Add("cols", size.cols).Finish()};
  co_return co_await AskAndRecord(*box, request, operation, kNoResult);
}

Task<std::string> OpenShell(Use box, std::string op_id, ProcessContext context) {
  DSEC_CO_LET(op_id, CheckOpId(op_id));
  DSEC_CO_TRY(CheckContext(context));
  Message request = About(Kind::kOpenShell, op_id);
  AddContext(request, context);
  Seal(*box, request);
  DSEC_CO_LET(const StringMap* secrets, co_await SecretsOf(*box));
  const Operation operation = DescribeShell(op_id, context, *secrets);
  const Json result = JsonObject().Add("id", op_id).Finish();
  DSEC_CO_TRY(co_await AskAndRecord(*box, request, operation, result.text));
  co_return op_id;
}

Task<CommandResult> RunInShell(Use box, std::string shell, Command command) {
  if (!std::holds_alternative<std::string>(command.line)) {
    co_return Fail(Code::kInvalidArgument, "a shell runs a string, not a list of arguments");
  }
  DSEC_CO_LET(Message request, StartRequest(*box, command));
  request.Add(Tag::kShell, shell);
  DSEC_CO_LET(Answer answer, co_await StartOnce(*box, std::move(request), command, kForever));
  co_return ToResult(std::move(answer));
}

Task<> CloseShell(Use box, std::string shell) {
  const Message request = About(Kind::kCloseShell, shell);
  const Operation operation{"shell_close", "", JsonObject().Add("shell", shell).Finish()};
  co_return co_await AskAndRecord(*box, request, operation, kNoResult);
}

}  // namespace dsec::node
