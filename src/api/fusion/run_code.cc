#include "api/fusion/run_code.h"

#include <fmt/core.h>

#include <boost/json/object.hpp>
#include <csignal>

#include "api/native/fields.h"
#include "base/base64.h"
#include "base/json_writer.h"

namespace dsec::fusion {
namespace {

constexpr double kUsualTimeout = 10;

// Null stands for a file that is left out.
Result<StringMap> DecodeFiles(const boost::json::value& files) {
  StringMap decoded;
  if (files.is_null()) return decoded;
  if (!files.is_object()) return Fail(Code::kInvalidArgument, "files must be an object");
  for (const auto& [path, content] : files.get_object()) {
    if (content.is_null()) continue;
    std::string text;
    DSEC_TRY(native::Convert(content, "each of files", text));
    std::erase_if(text, [](char letter) { return letter == '\n' || letter == '\r'; });
    std::optional<std::string> bytes = FromBase64(text);
    if (!bytes) {
      return Fail(Code::kInvalidArgument,
                  fmt::format("files[\"{:.200}\"] is not base64", std::string_view(path)));
    }
    decoded[path] = std::move(*bytes);
  }
  return decoded;
}

Result<RunCode> Decode(boost::json::object& sent) {
  RunCode request{.program = {.compile_limits = {.timeout = kUsualTimeout}},
                  .run = {.limits = {.timeout = kUsualTimeout}}};
  DSEC_LET(request.program.files, DecodeFiles(sent["files"]));
  // Like SandboxFusion, this ignores the fields that it does not know.
  boost::json::object known;
  for (const char* name : {"code", "language", "stdin", "compile_timeout", "run_timeout",
                           "memory_limit_MB", "fetch_files", "args"}) {
    known[name] = std::move(sent[name]);
  }
  int64_t memory_mb = -1;
  std::vector<std::string> arguments;
  DSEC_TRY(native::Fields(known)
               .Required("code", request.program.code)
               .Required("language", request.program.language)
               .Optional("stdin", request.run.input)
               .Optional("compile_timeout", request.program.compile_limits.timeout)
               .Optional("run_timeout", request.run.limits.timeout)
               .Optional("memory_limit_MB", memory_mb)
               .Optional("fetch_files", request.run.fetch)
               .Optional("args", arguments)
               .Finish());
  if (!arguments.empty()) return Fail(Code::kUnsupported, "this server does not support args");
  if (memory_mb > 0) request.run.limits.memory_mb = memory_mb;
  if (request.program.language == "nodejs") request.program.language = "javascript";
  return request;
}

std::optional<Json> StepOf(const std::optional<CallResult>& step) {
  if (!step) return std::nullopt;
  const CommandResult& result = step->command;
  const bool timed_out = result.outcome == Outcome::kTimeout;
  std::optional<int> code = result.exit_code;
  if (!code && !timed_out) code = -result.signal.value_or(SIGKILL);
  return JsonObject()
      .Add("status", std::string_view(timed_out ? "TimeLimitExceeded" : "Finished"))
      .Add("execution_time", result.duration)
      .Add("return_code", code)
      .Add("stdout", result.out.kept)
      .Add("stderr", result.err.kept)
      .Finish();
}

std::string Reply(std::string_view status, std::string_view message,
                  const std::optional<CallResult>& compilation,
                  const std::optional<CallResult>& run) {
  StringMap files;
  if (run) {
    for (const auto& [path, content] : run->files) files[path] = ToBase64(content);
  }
  return JsonObject()
      .Add("status", status)
      .Add("message", message)
      .Add("compile_result", StepOf(compilation))
      .Add("run_result", StepOf(run))
      .Add("executor_pod_name", Json{"null"})
      .Add("files", files)
      .Finish()
      .text;
}

}  // namespace

Task<RunCode> ReadRunCode(native::JsonBody body) {
  DSEC_CO_LET(boost::json::object sent, co_await native::ReadObject(body));
  co_return Decode(sent);
}

Task<std::string> Serve(CallService& calls, Caller caller, const RunCode& request) {
  DSEC_CO_LET(const auto executable, co_await calls.Compile(caller, request.program));
  std::optional<CallResult> run;
  if (executable->Runnable()) {
    DSEC_CO_LET(run, co_await executable->Run(request.run));
  }
  const CommandResult& last = (run ? run : executable->Compilation())->command;
  co_return Reply(last.exit_code == 0 ? "Success" : "Failed",
                  last.outcome == Outcome::kOom ? "it ran out of memory" : "",
                  executable->Compilation(), run);
}

std::string Unserved(const Error& error, std::string_view request_id) {
  const CodeInfo& info = Describe(error.code);
  const std::string message = fmt::format("{} ({}, {} fault, request {})", error.message, info.name,
                                          NameOf(info.fault), request_id);
  return Reply(info.fault == Fault::kWorkload ? "Failed" : "SandboxError", message, {}, {});
}

}  // namespace dsec::fusion
