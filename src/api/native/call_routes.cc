#include <array>

#include "api/native/decode_calls.h"
#include "api/native/streamed.h"
#include "base/fan_out.h"
#include "workflow/functions/registry.h"
#include "workflow/judge/judge.h"

namespace dsec::native {
namespace {

std::optional<Json> EncodeRun(const std::optional<CallResult>& run) {
  if (!run) return std::nullopt;
  return RunFields(*run).Finish();
}

Json EncodeCall(const CallResult& last, const std::optional<CallResult>& compilation, bool ran) {
  JsonObject files;
  for (const auto& [path, content] : last.files) {
    files.Add(path, JsonObject().AddBytes("data", content).Finish());
  }
  return RunFields(last)
      .Add("files", files.Finish())
      .Add("ran", ran)
      .Add("compile", EncodeRun(compilation))
      .Finish();
}

Json EncodeJudgement(const judge::Judgement& judgement) {
  std::vector<Json> cases;
  cases.reserve(judgement.cases.size());
  for (const auto& [verdict, run] : judgement.cases) {
    cases.push_back(
        JsonObject().Add("verdict", NameOf(verdict)).Add("result", EncodeRun(run)).Finish());
  }
  return JsonObject()
      .Add("verdict", NameOf(judgement.verdict))
      .Add("passed", judgement.passed)
      .Add("compile", EncodeRun(judgement.compilation))
      .Add("cases", cases)
      .Finish();
}

Json EncodeFunction(const functions::Function& function) {
  const Program& program = function.spec.program;
  return JsonObject()
      .Add("name", function.name)
      .Add("digest", function.digest)
      .Add("code", program.code)
      .Add("language", program.language)
      .Add("backend", program.backend)
      .Add("image", program.image)
      .Add("layers", program.layers)
      .Add("entry", function.spec.entry)
      .Add("pure", function.spec.pure)
      .Add("network", function.spec.program.network)
      .Add("created_at", function.created_at)
      .Finish();
}

Wanted WhileClientWaits(const Call& call) {
  return [&call] { return !call.ClientGone(); };
}

Task<Json> CompileAndRun(const Call& call, CallService& calls, Result<CallSpec> spec) {
  if (!spec) co_return Fail(spec.error());
  spec->program.wanted = spec->run.wanted = WhileClientWaits(call);
  DSEC_CO_LET(const auto executable, co_await calls.Compile(call.Who(), std::move(spec->program)));
  const std::optional<CallResult>& compilation = executable->Compilation();
  // The compiler's status stands in, so that a test for 0 cannot pass.
  if (compilation && !executable->Runnable())
    co_return EncodeCall(*compilation, compilation, false);
  DSEC_CO_LET(const CallResult run, co_await executable->Run(std::move(spec->run)));
  co_return EncodeCall(run, compilation, true);
}

Task<> CallOnce(Call& call, const Services& services) {
  Result<CallSpec> spec = co_await ReadCallSpec(call.Body());
  DSEC_CO_LET(Json result, co_await CompileAndRun(call, services.calls, std::move(spec)));
  co_return co_await call.Reply(std::move(result));
}

Task<bool> CallInBatch(Call& call, CallService& calls, Feed& feed, size_t index,
                       Result<CallSpec> spec) {
  if (call.ClientGone()) co_return Fail(Code::kInvalidArgument, "the client no longer waits");
  const Result<Json> result = co_await CompileAndRun(call, calls, std::move(spec));
  JsonObject object;
  object.Add("type", "call").Add("index", index);
  Json line =
      (result ? object.Add("result", *result) : object.Add("error", call.Report(result.error())))
          .Finish();
  co_await feed.Send(std::move(line));
  co_return true;
}

Task<Json> CallBatch(Call& call, const Services& services, Feed& feed) {
  DSEC_CO_LET(std::vector<Result<CallSpec>> specs, co_await ReadBatch(call.Body()));
  const IndexedWork work = [&](size_t index) {
    return CallInBatch(call, services.calls, feed, index, std::move(specs[index]));
  };
  DSEC_CO_TRY(co_await FanOut(call.GetLoop(), specs.size(), services.calls.Parallelism(), work));
  co_return ResultLine().Finish();
}

Task<Json> JudgeProgram(Call& call, const Services& services, Feed& /*feed*/) {
  DSEC_CO_LET(judge::Submission submission, co_await ReadSubmission(call.Body()));
  const Wanted wanted = WhileClientWaits(call);
  DSEC_CO_LET(const judge::Judgement judgement,
              co_await services.judge.Run(call.Who(), std::move(submission), wanted));
  co_return ResultLine().Add("judgement", EncodeJudgement(judgement)).Finish();
}

Task<> RegisterFunction(Call& call, const Services& services) {
  DSEC_CO_LET(functions::FunctionSpec spec, co_await ReadFunctionSpec(call.Body()));
  DSEC_CO_LET(const functions::Function function,
              co_await services.functions.Register(call.Who(), call.Name(), std::move(spec)));
  co_return co_await call.Reply(EncodeFunction(function));
}

Task<> GetFunction(Call& call, const Services& services) {
  DSEC_CO_LET(const auto function, co_await services.functions.Get(call.Who(), call.Name()));
  co_return co_await call.Reply(EncodeFunction(function));
}

Task<> ListFunctions(Call& call, const Services& services) {
  DSEC_CO_LET(const auto all, co_await services.functions.List(call.Who()));
  std::vector<Json> encoded;
  encoded.reserve(all.size());
  for (const functions::Function& function : all) encoded.push_back(EncodeFunction(function));
  Json listing = JsonObject().Add("functions", encoded).Finish();
  co_return co_await call.Reply(std::move(listing));
}

Task<> RemoveFunction(Call& call, const Services& services) {
  DSEC_CO_TRY(co_await services.functions.Remove(call.Who(), call.Name()));
  co_return co_await call.ReplyEmpty();
}

Task<> CallFunction(Call& call, const Services& services) {
  DSEC_CO_LET(std::string arguments, co_await ReadJsonText(call.Body()));
  const Wanted wanted = WhileClientWaits(call);
  DSEC_CO_LET(
      const functions::Returned returned,
      co_await services.functions.Call(call.Who(), call.Name(), std::move(arguments), wanted));
  Json answer = JsonObject()
                    .Add("ok", returned.value.has_value())
                    .Add("value", Json{returned.value.value_or("null")})
                    .Add("failure", returned.failure)
                    .Add("cached", returned.cached)
                    .Add("result", EncodeRun(returned.run))
                    .Finish();
  co_return co_await call.Reply(std::move(answer));
}

constexpr auto kCallRoutes = std::to_array<Route>({
    {"POST", "/v1/calls", CallOnce},
    {"POST", "/v1/calls/batch", Streamed<CallBatch>},
    {"POST", "/v1/judge", Streamed<JudgeProgram>},
    {"GET", "/v1/functions", ListFunctions},
    {"PUT", "/v1/functions/{function}", RegisterFunction},
    {"GET", "/v1/functions/{function}", GetFunction},
    {"DELETE", "/v1/functions/{function}", RemoveFunction},
    {"POST", "/v1/functions/{function}/call", CallFunction},
});

}  // namespace

std::span<const Route> CallRoutes() { return kCallRoutes; }

}  // namespace dsec::native
