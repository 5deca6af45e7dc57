#include "workflow/functions/registry.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "base/clock.h"
#include "base/sha256.h"
#include "base/text.h"
#include "workflow/functions/compact_json.h"

namespace dsec::functions {
namespace {

constexpr size_t kMaxRecordMb = 8;
constexpr size_t kMaxWord = 128;
constexpr size_t kQuotedOutput = 2000;

bool IsWordOf(std::string_view word, std::string_view punctuation) {
  const auto fits = [punctuation](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 ||
           punctuation.find(c) != std::string_view::npos;
  };
  return !word.empty() && word.size() <= kMaxWord && std::ranges::all_of(word, fits);
}

Result<StateStore::Key> RecordKey(const Caller& caller, const std::string& name) {
  const std::vector<std::string_view> words = Split(name, ':');
  if (words.size() != 2 || !IsWordOf(words[0], "_.-/") || !IsWordOf(words[1], "_.-")) {
    return Fail(Code::kInvalidArgument,
                fmt::format("\"{}\" is not a function's name: write NAME:VERSION, each of up to {} "
                            "letters, digits, '_', '.' and '-'",
                            name.substr(0, 300), kMaxWord));
  }
  return StateStore::Key{caller.project, std::string(kRecordKind), name};
}

Failure NoSuchFunction(std::string_view name) {
  return Fail(Code::kNotFound, fmt::format("there is no function {}", name));
}

// What only a run would show, by when the version could no longer be mended.
Result<> CheckSpec(const FunctionSpec& spec, const Settings& settings) {
  const CallLimits& limits = spec.limits;
  if (limits.timeout.value_or(1) <= 0 || limits.cpu_timeout.value_or(1) <= 0 ||
      limits.memory_mb.value_or(1) <= 0 || limits.max_output.value_or(0) < 0) {
    return Fail(Code::kInvalidArgument,
                "timeout, cpu_timeout and memory_mb must be above 0, and max_output not below");
  }
  if (limits.max_output > settings.sandbox.max_output_mb << 20) {
    return Fail(Code::kLimitExceeded, "max_output is more than sandbox.max_output_mb allows");
  }
  if (spec.entry.empty()) return {};
  const auto language = settings.languages.find(spec.program.language);
  const bool warm = language != settings.languages.end() && language->second.warm_python;
  if (spec.program.language != "python" && !warm) {
    return Fail(Code::kInvalidArgument,
                "entry is for Python; a program in another language reads JSON and prints JSON");
  }
  if (!IsWordOf(spec.entry, "_")) {
    return Fail(Code::kInvalidArgument, "entry must be a function's name, in ASCII");
  }
  for (const std::string_view file : {kModuleFile, kValueFile}) {
    if (!spec.program.files.contains(std::string(file))) continue;
    return Fail(Code::kInvalidArgument, fmt::format("the file name {} is taken", file));
  }
  return {};
}

// The end of a sentence about a program that did not succeed.
std::string HowItEnded(const CommandResult& run) {
  std::string how = "ran out of memory";
  if (run.outcome == Outcome::kTimeout) how = "timed out";
  if (run.signal && run.outcome == Outcome::kSignaled) {
    how = fmt::format("was ended by signal {}", *run.signal);
  }
  if (run.exit_code) how = fmt::format("exited with {}", *run.exit_code);
  const std::string_view said = Trim(LastBytes(run.err.kept, kQuotedOutput));
  return said.empty() ? how : fmt::format("{}: {}", how, said);
}

// The errors are only the function's excuses.
Result<std::string> ValueOf(const CallResult& run, bool has_entry, const Settings& settings) {
  const auto none = [](std::string why) { return Fail(Code::kInvalidArgument, std::move(why)); };
  if (run.command.exit_code != 0) return none(HowItEnded(run.command));
  std::string_view text = run.command.out.kept;
  if (has_entry) {
    const auto file = run.files.find(std::string(kValueFile));
    if (file == run.files.end()) return none("exited before it returned");
    text = file->second;
    if (std::ssize(text) > settings.sandbox.max_output_mb << 20) {
      return none("returned more than sandbox.max_output_mb allows");
    }
  } else if (std::ssize(text) < run.command.out.total) {
    return none("printed more than max_output allows");
  }
  Result<std::string> value = CompactJson(text, KeyOrder::kKept, settings.server.max_json_depth);
  if (!value) return none("gave a value that is not JSON: " + value.error().message);
  return value;
}

}  // namespace

Registry::Registry(Loop& loop, CallService& calls, ImageService& images, StateStore& store,
                   Settings settings)
    : store_(store),
      settings_(std::move(settings)),
      executables_(loop, calls, images, settings_),
      cache_(settings_.call.result_cache_mb << 20) {}

Task<Function> Registry::Register(Caller caller, std::string name, FunctionSpec spec) {
  DSEC_CO_LET(const StateStore::Key key, RecordKey(caller, name));
  DSEC_CO_TRY(CheckSpec(spec, settings_));
  std::string digest = DigestOf(spec);
  const Function function{std::move(name), std::move(digest), std::move(spec), WallTime()};
  const std::string record = ToRecord(function);
  if (record.size() > kMaxRecordMb << 20) {
    co_return Fail(Code::kLimitExceeded,
                   fmt::format("a function may have {} MiB of code and files; put more in a layer",
                               kMaxRecordMb));
  }
  DSEC_CO_LET(std::optional<Function> same, co_await FindSame(caller, function));
  if (same) co_return std::move(*same);

  DSEC_CO_LET(const auto executable, co_await executables_.Get(caller, function));
  if (const auto& compilation = executable->Compilation(); compilation && !executable->Runnable()) {
    co_return Fail(Code::kInvalidArgument, "the compiler " + HowItEnded(compilation->command));
  }
  // Another may have taken the name meanwhile.
  const StateStore::Change absent{key};
  const std::vector<StateStore::Change> changes = {{key, record}};
  while (!same) {
    DSEC_CO_TRY(co_await store_.Apply(absent, changes));
    DSEC_CO_LET(same, co_await FindSame(caller, function));
  }
  co_return std::move(*same);
}

Task<std::optional<Function>> Registry::FindSame(const Caller& caller, const Function& function) {
  Result<Function> found = co_await Get(caller, function.name);
  if (!found && found.error().code == Code::kNotFound) co_return std::optional<Function>();
  if (!found) co_return Fail(found.error());
  if (found->digest == function.digest) co_return std::optional(std::move(*found));
  co_return Fail(Code::kConflict, fmt::format("function {} is registered with other contents, and "
                                              "a version never changes: choose a new one",
                                              function.name));
}

Task<Function> Registry::Get(Caller caller, std::string name) {
  DSEC_CO_LET(const StateStore::Key key, RecordKey(caller, name));
  DSEC_CO_LET(std::optional<std::string> record, co_await store_.Get(key));
  if (!record) co_return NoSuchFunction(name);
  co_return FromRecord(std::move(name), std::move(*record));
}

Task<std::vector<Function>> Registry::List(Caller caller) {
  const std::string kind(kRecordKind);
  DSEC_CO_LET(auto records, co_await store_.List(caller.project, kind));
  std::vector<Function> all;
  for (auto& [key, value] : records) {
    DSEC_CO_LET(all.emplace_back(), FromRecord(std::move(key.name), std::move(value)));
  }
  co_return all;
}

Task<> Registry::Remove(Caller caller, std::string name) {
  DSEC_CO_LET(const StateStore::Key key, RecordKey(caller, name));
  DSEC_CO_LET(const bool removed, co_await store_.Delete(key));
  if (!removed) co_return NoSuchFunction(name);
  co_return Ok();
}

Task<Returned> Registry::Call(Caller caller, std::string name, std::string arguments,
                              Wanted wanted) {
  DSEC_CO_LET(const Function function, co_await Get(caller, std::move(name)));
  const FunctionSpec& spec = function.spec;
  // A pure function is given the very text that its result is cached under.
  const Result<std::string> input = CompactJson(
      arguments, spec.pure ? KeyOrder::kSorted : KeyOrder::kKept, settings_.server.max_json_depth);
  if (!input) co_return Fail("the arguments are not valid JSON", input.error());

  DSEC_CO_LET(const auto executable, co_await executables_.Get(caller, function));
  Returned returned;
  if (const auto& compilation = executable->Compilation(); compilation && !executable->Runnable()) {
    returned.run = *compilation;
    returned.failure = "the compiler " + HowItEnded(compilation->command);
    co_return returned;
  }
  std::string key;
  if (spec.pure) {
    key = Sha256Hex(fmt::format("{}\n{}\n{}\n{}", caller.project, function.digest,
                                executable->EnvironmentDigest(), *input));
    if (std::optional<Returned> known = cache_.Find(key)) co_return std::move(*known);
  }

  RunSpec run{.input = *input + '\n', .limits = spec.limits, .wanted = std::move(wanted)};
  if (!spec.entry.empty()) run.fetch.emplace_back(kValueFile);
  Result<CallResult> ran = co_await executable->Run(std::move(run));
  if (!ran && ran.error().code == Code::kDiskFull) {
    returned.failure = "the function returned too much: " + ran.error().message;
    co_return returned;
  }
  if (!ran) co_return Fail(ran.error());
  Result<std::string> value = ValueOf(*ran, !spec.entry.empty(), settings_);
  ran->files.clear();
  returned.run = std::move(*ran);
  if (value) {
    returned.value = std::move(*value);
    if (spec.pure) cache_.Add(key, returned);
  } else {
    returned.failure = "the function " + value.error().message;
  }
  co_return returned;
}

}  // namespace dsec::functions
