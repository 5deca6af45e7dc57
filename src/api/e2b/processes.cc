#include "api/e2b/processes.h"

#include <fmt/format.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <charconv>
#include <csignal>
#include <cstring>
#include <set>

#include "api/e2b/errors.h"
#include "api/e2b/parts.h"
#include "api/e2b/paths.h"
#include "base/base64.h"
#include "base/text.h"

namespace dsec::e2b {
namespace {

namespace json = boost::json;

// A process's id is this, a random word of that size, and its tag in base64.
constexpr std::string_view kIdStart = "e2b-";
constexpr size_t kIdRandomBytes = 8;
constexpr size_t kMemoOverhead = 256;
constexpr const char* kIdVariable = "E2B_SANDBOX_ID";

std::string TagOf(const ProcessInfo& process) {
  const size_t start = kIdStart.size() + (2 * kIdRandomBytes);
  if (!process.id.starts_with(kIdStart) || process.id.size() < start) return "";
  return FromBase64(process.id.substr(start)).value_or("");
}

Json Event(std::string_view kind, const Json& fields) {
  return JsonObject().Add("event", JsonObject().Add(kind, fields).Finish()).Finish();
}

Json EndEvent(const CommandResult& result) {
  std::string status = fmt::format("exit status {}", result.exit_code.value_or(0));
  if (!result.exit_code) {
    const char* name = sigdescr_np(result.signal.value_or(SIGKILL));
    status = "signal: " + Lowercase(name != nullptr ? name : "unknown");
  }
  if (result.outcome == Outcome::kOom) status += " (out of memory)";
  JsonObject end;
  end.Add("exitCode", result.exit_code.value_or(-1)).Add("exited", result.exit_code.has_value());
  if (result.exit_code != 0) end.Add("error", status);
  return Event("end", end.Add("status", status).Finish());
}

Result<TerminalSize> SizeIn(const json::object& request) {
  TerminalSize size;
  DSEC_LET(size.rows, ValueAt(request, "pty/size/rows", size.rows));
  DSEC_LET(size.cols, ValueAt(request, "pty/size/cols", size.cols));
  return size;
}

Result<Command> CommandIn(const json::object& request, const Rpc& rpc) {
  constexpr size_t kLongestTag = 75;
  Command command;
  DSEC_LET(const auto tag, ValueAt<std::string>(request, "tag"));
  if (tag.size() > kLongestTag) return Fail(Code::kInvalidArgument, "a tag has at most 75 bytes");
  command.op_id = std::string(kIdStart) + RandomHex(kIdRandomBytes) + ToBase64(tag);
  DSEC_LET(auto words, ValueAt<std::vector<std::string>>(request, "process/args"));
  DSEC_LET(const auto program, ValueAt<std::string>(request, "process/cmd"));
  words.insert(words.begin(), program);
  command.line = std::move(words);
  DSEC_LET(command.context.env, ValueAt<StringMap>(request, "process/envs"));
  command.context.env.try_emplace(kIdVariable, rpc.info.id);
  DSEC_LET(command.context.cwd, ValueAt<std::string>(request, "process/cwd"));
  command.context.user = rpc.User();
  DSEC_LET(command.keep_input_open, ValueAt(request, "stdin", true));
  if (!At(request, "pty").is_null()) {
    DSEC_LET(command.terminal, SizeIn(request));
    command.keep_input_open = true;
  }
  const std::string_view limit = rpc.Head().Header("Connect-Timeout-Ms");
  double milliseconds = 0;
  const auto [end, error] = std::from_chars(limit.begin(), limit.end(), milliseconds);
  if (!limit.empty() && (error != std::errc() || end != limit.end())) {
    return Fail(Code::kInvalidArgument, "Connect-Timeout-Ms must be a number");
  }
  if (milliseconds != 0) command.timeout = milliseconds / 1000;
  return command;
}

Task<std::string> WorkingDirectory(Rpc& rpc, const ProcessContext& context) {
  const bool as_root = context.user.empty() || context.user == "root";
  const bool at_home =
      rpc.info.labels.contains(label::kAtHome) && !(as_root && rpc.info.context.cwd == "/root");
  if (context.cwd.empty() && !at_home) co_return "";
  DSEC_CO_LET(const FileRef place,
              co_await Locate(rpc.sandboxes, rpc.Box(), context.cwd, context.user));
  if (!context.cwd.empty()) co_return place.path;
  // An account such as nobody has a home that is not there.
  const Result<FileInfo> home = co_await rpc.sandboxes.Stat(rpc.Box(), place);
  if (!home && home.error().code != Code::kNotFound) co_return Fail(home.error());
  co_return home ? place.path : "/";
}

// Those of the sandbox's own user are in its environment already.
Task<> NameUser(Rpc& rpc, ProcessContext& context) {
  UserInfo login{.name = context.user};
  if (login.name.empty()) co_return Ok();
  if (login.name != "root") {
    DSEC_CO_LET(login, co_await FindLogin(rpc.sandboxes, rpc.Box(), context.user));
  }
  for (const char* name : {"USER", "LOGNAME"}) context.env.try_emplace(name, login.name);
  co_return Ok();
}

// The latest that the selector at `pointer` names.
Task<ProcessInfo> Select(Rpc& rpc, const json::object& request, std::string pointer,
                         bool ended_too = false) {
  DSEC_CO_LET(const int pid, ValueAt<int>(request, pointer + "/pid"));
  DSEC_CO_LET(const auto tag, ValueAt<std::string>(request, pointer + "/tag"));
  DSEC_CO_LET(const auto processes, co_await rpc.sandboxes.ListProcesses(rpc.Box()));
  const ProcessInfo* found = nullptr;
  for (const ProcessInfo& process : processes) {
    const bool named = tag.empty() ? process.pid == pid : TagOf(process) == tag;
    if (named && (process.running || (ended_too && found == nullptr))) found = &process;
  }
  if (found != nullptr) co_return *found;
  co_return Fail(Code::kNotFound, tag.empty()
                                      ? fmt::format("no process with pid {} is running", pid)
                                      : fmt::format("no process with tag {:.75} is running", tag));
}

Task<> Feed(Rpc& rpc, const ProcessInfo& process, const json::object& request,
            std::string pointer) {
  DSEC_CO_LET(const auto for_terminal, ValueAt<std::string>(request, pointer + "/pty"));
  DSEC_CO_LET(const auto encoded, ValueAt(request, pointer + "/stdin", for_terminal));
  std::optional<std::string> bytes = FromBase64(encoded);
  if (!bytes) co_return Fail(Code::kInvalidArgument, "the input is not base64");
  if (bytes->empty()) co_return Ok();
  TextSource input(std::move(*bytes));
  co_return co_await rpc.sandboxes.SendInput(rpc.Box(), process.id, "", input, false);
}

Task<> StreamInput(Rpc& rpc, const json::object& first) {
  DSEC_CO_LET(const ProcessInfo process, co_await Select(rpc, first, "start/process"));
  while (true) {
    DSEC_CO_LET(const std::optional<json::object> next, co_await rpc.ReadNext());
    if (!next) co_return Ok();
    DSEC_CO_TRY(co_await Feed(rpc, process, *next, "data/input"));
  }
}

Task<> ActOnProcess(Rpc& rpc, std::string_view method, const json::object& request) {
  if (method == "StreamInput") co_return co_await StreamInput(rpc, request);
  if (method != "SendInput" && method != "CloseStdin" && method != "Update" &&
      method != "SendSignal") {
    co_return Fail(Code::kUnsupported, fmt::format("dsec does not support envd's {:.64}", method));
  }
  DSEC_CO_LET(const ProcessInfo process, co_await Select(rpc, request, "process"));
  if (method == "SendInput") co_return co_await Feed(rpc, process, request, "input");
  if (method == "CloseStdin") {
    TextSource nothing("");
    co_return co_await rpc.sandboxes.SendInput(rpc.Box(), process.id, "", nothing, true);
  }
  if (method == "Update") {
    DSEC_CO_LET(const TerminalSize size, SizeIn(request));
    co_return co_await rpc.sandboxes.Resize(rpc.Box(), process.id, size);
  }
  const json::value& signal = At(request, "signal");
  const bool kills = signal == "SIGNAL_SIGKILL" || signal == SIGKILL;
  if (!kills && signal != "SIGNAL_SIGTERM" && signal != SIGTERM) {
    co_return Fail(Code::kUnsupported, "the signals are SIGNAL_SIGKILL and SIGNAL_SIGTERM");
  }
  co_return co_await rpc.sandboxes.Signal(rpc.Box(), process.id, "", kills ? SIGKILL : SIGTERM);
}

// As in E2B, a pause ends the stream, and the client connects again afterwards.
Task<> KeepAlive(Rpc& rpc) {
  DSEC_CO_LET(const SandboxInfo now, co_await rpc.sandboxes.Get(rpc.Box()));
  if (now.state == SandboxState::kPaused && now.labels.contains(label::kTemplate))
    co_return NotRunning(now.id);
  co_return co_await rpc.Send(Event("keepalive", JsonObject().Finish()));
}

Json DataEvent(const OutputChunk& chunk, bool terminal) {
  const char* stream = chunk.stream == Stream::kStdout ? "stdout" : "stderr";
  return Event("data", JsonObject().Add(terminal ? "pty" : stream, ToBase64(chunk.bytes)).Finish());
}

Failure Dropped(int64_t bytes) {
  return Fail(Code::kResultExpired,
              fmt::format("{} bytes of the output were dropped while nobody followed it; connect "
                          "again for the rest",
                          bytes));
}

// The reverse of CommandIn, for a request in a journal. Empty if that was too large to keep.
Json ConfigOf(const Json& request) {
  json::error_code error;
  const json::value parsed = json::parse(request.text, error);
  if (!parsed.is_object()) return {};
  const json::object& spawn = parsed.get_object();
  const auto words = ValueAt<std::vector<std::string>>(spawn, "command");
  if (!words || words->empty()) return {};
  StringMap env = ValueAt<StringMap>(spawn, "env").value_or(StringMap());
  env.erase(kIdVariable);
  JsonObject config;
  config.Add("cmd", words->front()).Add("args", std::vector(words->begin() + 1, words->end()));
  return config.Add("envs", env)
      .Add("cwd", ValueAt<std::string>(spawn, "cwd").value_or(""))
      .Finish();
}

// By the process's id. A fork's journal lacks those that it took over.
Task<std::map<std::string, Json>> ConfigsInJournal(Rpc& rpc, std::set<std::string> ids) {
  std::map<std::string, Json> configs;
  if (ids.empty()) co_return configs;
  DSEC_CO_LET(const auto journal, co_await rpc.sandboxes.ReadJournal(rpc.Box(), 1));
  while (!ids.empty()) {
    DSEC_CO_LET(const std::optional<JournalEntry> entry, co_await journal->Next());
    if (!entry) break;
    if (entry->op == "spawn" && ids.erase(entry->op_id) > 0) {
      configs[entry->op_id] = ConfigOf(entry->request);
    }
  }
  co_return configs;
}

}  // namespace

std::shared_ptr<Processes::Memo> Processes::Remember(const std::string& key, Json config) {
  constexpr size_t kMostBytes = 32 << 20;
  std::shared_ptr<Memo> memo = memos_[key];
  if (!memo) {
    memo = memos_[key] = std::make_shared<Memo>(Memo{.serial = ++serial_});
    keys_by_age_[memo->serial] = key;
    memo_bytes_ += kMemoOverhead;
  }
  if (memo->config.text.empty()) {
    memo_bytes_ += config.text.size();
    memo->config = std::move(config);
  }
  while (memo_bytes_ > kMostBytes) Forget(std::string(keys_by_age_.begin()->second));
  return memo;
}

void Processes::Forget(const std::string& key) {
  const auto known = memos_.find(key);
  if (known == memos_.end()) return;
  memo_bytes_ -= kMemoOverhead + known->second->config.text.size();
  keys_by_age_.erase(known->second->serial);
  memos_.erase(known);
}

Task<> Processes::Serve(Rpc& rpc, std::string_view method) {
  DSEC_CO_LET(const json::object request, co_await rpc.ReadRequest());
  if (method == "Start") co_return co_await Start(rpc, request);
  if (method == "Connect") co_return co_await Reconnect(rpc, request);
  if (method == "List") co_return co_await List(rpc);
  DSEC_CO_TRY(co_await ActOnProcess(rpc, method, request));
  co_return co_await rpc.Send(JsonObject().Finish());
}

Task<> Processes::Start(Rpc& rpc, const json::object& request) {
  DSEC_CO_LET(Command command, CommandIn(request, rpc));
  DSEC_CO_TRY(co_await NameUser(rpc, command.context));
  DSEC_CO_LET(command.context.cwd, co_await WorkingDirectory(rpc, command.context));
  Result<ProcessInfo> process = co_await rpc.sandboxes.Spawn(rpc.Box(), std::move(command));
  // To the clients "not found" would be about the process.
  if (!process && process.error().code == Code::kNotFound)
    process.error().code = Code::kInvalidArgument;
  if (!process) co_return Fail(process.error());
  Remember(rpc.info.id + process->id, {json::serialize(At(request, "process"))});
  co_return co_await Follow(rpc, std::move(*process));
}

Task<> Processes::Reconnect(Rpc& rpc, const json::object& request) {
  DSEC_CO_LET(ProcessInfo process, co_await Select(rpc, request, "process", true));
  // One that has ended is still there for a client that has not had its end.
  const auto memo = memos_.find(rpc.info.id + process.id);
  if (memo != memos_.end() && memo->second->ended) {
    co_return Fail(Code::kNotFound, fmt::format("no process with pid {} is running", process.pid));
  }
  co_return co_await Follow(rpc, std::move(process));
}

Task<> Processes::Follow(Rpc& rpc, ProcessInfo process) {
  const std::string key = rpc.info.id + process.id;
  const std::shared_ptr<Memo> memo = Remember(key, {});
  std::array<int64_t, 2> offsets = memo->delivered;
  // Else a process that writes without pause would have a new gap ready for every try.
  const bool skips = memo->gap;
  const auto check_gap = [&](int64_t bytes) -> Result<> {
    if (bytes <= 0 || skips) return {};
    memo->gap = true;
    return Dropped(bytes);
  };
  DSEC_CO_LET(const auto output,
              co_await rpc.sandboxes.Attach(rpc.Box(), process.id, offsets[0], offsets[1]));
  DSEC_CO_TRY(co_await rpc.Send(Event("start", JsonObject().Add("pid", process.pid).Finish())));
  memo->gap = false;
  while (true) {
    DSEC_CO_LET(const OutputEvent event, co_await output->Next());
    // What it would not get is left for the next.
    if (rpc.ClientGone()) co_return Ok();
    if (const auto* result = std::get_if<CommandResult>(&event)) {
      DSEC_CO_TRY(check_gap(result->out.total - offsets[0] + result->err.total - offsets[1]));
      Forget(key);
      Remember(key, {})->ended = true;
      if (result->outcome == Outcome::kTimeout) co_return PastDeadline();
      co_return co_await rpc.Send(EndEvent(*result));
    }
    const auto* chunk = std::get_if<OutputChunk>(&event);
    if (chunk == nullptr) {
      DSEC_CO_TRY(co_await KeepAlive(rpc));
      continue;
    }
    const auto stream = static_cast<size_t>(chunk->stream);
    DSEC_CO_TRY(check_gap(chunk->offset - offsets.at(stream)));
    DSEC_CO_TRY(co_await rpc.Send(DataEvent(*chunk, process.terminal)));
    offsets.at(stream) = chunk->offset + std::ssize(chunk->bytes);
    memo->delivered.at(stream) = std::max(memo->delivered.at(stream), offsets.at(stream));
  }
}

Task<> Processes::List(Rpc& rpc) {
  DSEC_CO_LET(auto processes, co_await rpc.sandboxes.ListProcesses(rpc.Box()));
  std::erase_if(processes,
                [](const auto& one) { return !one.running || !one.id.starts_with(kIdStart); });
  std::set<std::string> forgotten;
  for (const ProcessInfo& process : processes) {
    if (Remember(rpc.info.id + process.id, {})->config.text.empty()) forgotten.insert(process.id);
  }
  DSEC_CO_LET(auto recalled, co_await ConfigsInJournal(rpc, std::move(forgotten)));
  std::vector<Json> listed;
  for (const ProcessInfo& process : processes) {
    Json config = std::move(recalled[process.id]);
    if (config.text.empty()) config = JsonObject().Add("cmd", process.command).Finish();
    JsonObject fields;
    fields.Add("config", Remember(rpc.info.id + process.id, std::move(config))->config);
    if (const std::string tag = TagOf(process); !tag.empty()) fields.Add("tag", tag);
    listed.push_back(fields.Add("pid", process.pid).Finish());
  }
  co_return co_await rpc.Send(JsonObject().Add("processes", listed).Finish());
}

}  // namespace dsec::e2b
