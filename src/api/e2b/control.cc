#include "api/e2b/control.h"

#include <fmt/format.h>

#include <array>

#include "api/e2b/address.h"
#include "api/e2b/describe.h"
#include "api/e2b/errors.h"
#include "api/e2b/listing.h"
#include "api/e2b/plan.h"
#include "api/native/decode.h"
#include "api/native/fields.h"
#include "base/clock.h"
#include "base/text.h"

namespace dsec::e2b {
namespace {

namespace json = boost::json;
using native::Fields;

constexpr double kUsualTimeout = 300;

Task<SandboxInfo> GetLive(SandboxService& sandboxes, SandboxRef box) {
  DSEC_CO_LET(SandboxInfo info, co_await sandboxes.Get(std::move(box)));
  if (info.state <= SandboxState::kPaused) co_return info;
  co_return Fail(info.state == SandboxState::kLost ? Code::kSandboxLost : Code::kSandboxStopped,
                 fmt::format("{} is {}: {}", info.id, NameOf(info.state), info.reason));
}

// A native request would resume it, and without a new timeout.
Task<SandboxInfo> GetRunning(SandboxService& sandboxes, SandboxRef box) {
  DSEC_CO_LET(SandboxInfo info, co_await GetLive(sandboxes, std::move(box)));
  if (info.state == SandboxState::kRunning) co_return info;
  co_return Fail(Code::kConflict, "the sandbox is paused; connect to it first");
}

Result<> RefuseForgetting(bool keep_memory) {
  if (keep_memory) return {};
  return Fail(Code::kUnsupported,
              "memory cannot be false: a paused sandbox always keeps its processes");
}

Task<> Create(Call& call, const Parts& parts) {
  DSEC_CO_LET(const json::object plan, co_await PlanCreate(call, parts));
  DSEC_CO_LET(SandboxSpec spec, native::ConvertSandboxSpec(plan));
  spec.op_id = OpIdOf(call.Head());
  DSEC_CO_LET(const SandboxInfo info, co_await parts.sandboxes.Create(call.Who(), std::move(spec)));
  co_return co_await call.Reply(DescribeSession(call, parts.tokens, info), 201);
}

// A gateway that has placed a sandbox has its node answer the create.
Task<> AnswerCreate(Call& call, const Parts& parts) {
  DSEC_CO_LET(const SandboxInfo info, co_await parts.sandboxes.Get(call.Box()));
  co_return co_await call.Reply(DescribeSession(call, parts.tokens, info), 201);
}

Task<> List(Call& call, const Parts& parts) {
  DSEC_CO_LET(const Listing listing, Listing::Parse(call.Head()));
  DSEC_CO_LET(auto items, co_await listing.Find(call, parts.sandboxes));
  co_return co_await call.GetExchange().Send(listing.Page(std::move(items)));
}

Task<> Inspect(Call& call, const Parts& parts) {
  DSEC_CO_LET(const SandboxInfo info, co_await GetLive(parts.sandboxes, call.Box()));
  co_return co_await call.Reply(DescribeDetail(call, parts.tokens, info));
}

Task<> Kill(Call& call, const Parts& parts) {
  const bool alive = !parts.node.ProjectOf(call.Box().id).empty();
  DSEC_CO_TRY(co_await parts.sandboxes.Stop(call.Box()));
  if (!alive) co_return NotRunning(call.Box().id);
  co_return co_await call.ReplyEmpty();
}

Task<> Connect(Call& call, const Parts& parts) {
  DSEC_CO_LET(const json::object body, co_await call.ReadObject());
  DSEC_CO_TRY(RefuseIfUsed(body, {"cpuCount", "memoryMB"}));
  double timeout = kUsualTimeout;
  bool keep_memory = true;
  DSEC_CO_TRY(Fields(body).Optional("timeout", timeout).Optional("memory", keep_memory).Finish());
  DSEC_CO_TRY(RefuseForgetting(keep_memory));
  DSEC_CO_LET(const SandboxInfo info, co_await GetLive(parts.sandboxes, call.Box()));
  const bool paused = info.state == SandboxState::kPaused;
  if (paused && timeout <= 0) co_return Fail(Code::kInvalidArgument, "timeout must be above 0");
  // One that was made natively, without a deadline, gets none.
  const bool timed = info.deadline_at || info.labels.contains(label::kTemplate);
  if (timed && (paused || info.deadline_at < WallTime() + timeout)) {
    DSEC_CO_TRY(co_await parts.sandboxes.SetDeadline(call.Box(), timeout));
  }
  if (paused) DSEC_CO_TRY(co_await parts.sandboxes.Resume(call.Box()));
  co_return co_await call.Reply(DescribeSession(call, parts.tokens, info), paused ? 201 : 200);
}

Task<> SetTimeout(Call& call, const Parts& parts) {
  constexpr double kAtOnce = 0.001;
  DSEC_CO_LET(const json::object body, co_await call.ReadObject());
  double timeout = 0;
  DSEC_CO_TRY(Fields(body).Required("timeout", timeout).Finish());
  DSEC_CO_TRY(co_await parts.sandboxes.SetDeadline(call.Box(), timeout == 0 ? kAtOnce : timeout));
  co_return co_await call.ReplyEmpty();
}

Task<> Pause(Call& call, const Parts& parts) {
  DSEC_CO_LET(const json::object body, co_await call.ReadObject());
  bool keep_memory = true;
  bool strict = false;  // Every pause needs the guest's answer.
  DSEC_CO_TRY(Fields(body)
                  .Optional("memory", keep_memory)
                  .Optional("requireHealthyGuest", strict)
                  .Finish());
  DSEC_CO_TRY(RefuseForgetting(keep_memory));
  DSEC_CO_LET(const SandboxInfo info, co_await GetLive(parts.sandboxes, call.Box()));
  if (info.paused_by == Pauser::kCaller) co_return Fail(Code::kConflict, "it is paused already");
  DSEC_CO_TRY(co_await parts.sandboxes.Pause(call.Box()));
  co_return co_await call.ReplyEmpty();
}

Task<> Fork(Call& call, const Parts& parts) {
  DSEC_CO_LET(const json::object body, co_await call.ReadObject());
  double timeout = kUsualTimeout;
  int count = 1;
  DSEC_CO_TRY(Fields(body).Optional("timeout", timeout).Optional("count", count).Finish());
  if (timeout <= 0) co_return Fail(Code::kInvalidArgument, "timeout must be above 0");
  DSEC_CO_LET(const SandboxInfo info, co_await GetRunning(parts.sandboxes, call.Box()));
  DSEC_CO_LET(const auto copies, co_await parts.sandboxes.Fork(call.Box(), OpIdOf(call.Head()),
                                                               count, info.backend != "container"));
  std::vector<Json> results;
  for (const SandboxInfo& copy : copies) {
    const SandboxRef box{call.Who(), copy.id};
    DSEC_CO_TRY(co_await parts.sandboxes.SetDeadline(box, timeout));
    results.push_back(
        JsonObject().Add("sandbox", DescribeSession(call, parts.tokens, copy)).Finish());
  }
  co_return co_await call.Reply(JsonOf(results), 201);
}

Task<> SetNetwork(Call& call, const Parts& parts) {
  DSEC_CO_LET(const json::object body, co_await call.ReadObject());
  DSEC_CO_LET(auto rules, PlanNetwork(body, call.GetSettings().e2b));
  DSEC_CO_TRY(co_await GetRunning(parts.sandboxes, call.Box()));
  DSEC_CO_TRY(co_await parts.sandboxes.SetNetwork(call.Box(), std::move(rules)));
  co_return co_await call.ReplyEmpty();
}

// No history is kept, so there is one sample if the span includes the present.
Task<> Measure(Call& call, const Parts& parts) {
  constexpr int64_t kSlack = 5;  // A client's "until now" is a moment ago.
  DSEC_CO_LET(const SandboxInfo info, co_await GetLive(parts.sandboxes, call.Box()));
  DSEC_CO_LET(const Stats stats, co_await parts.sandboxes.MeasureSandbox(call.Box()));
  const auto now = static_cast<int64_t>(WallTime());
  std::vector<Json> samples;
  if (ParseInt(call.Parameter("start")).value_or(0) <= now + kSlack &&
      ParseInt(call.Parameter("end")).value_or(now) >= now - kSlack) {
    samples.push_back(DescribeMetrics(info, stats));
  }
  co_return co_await call.Reply(JsonOf(samples));
}

struct Action {
  std::string_view method;
  std::string_view last;  // What follows the sandbox's id.
  Task<> (*serve)(Call& call, const Parts& parts);
};

constexpr auto kActions = std::to_array<Action>({
    {"GET", "", Inspect},
    {"DELETE", "", Kill},
    {"POST", "/created", AnswerCreate},
    {"POST", "/connect", Connect},
    {"POST", "/resume", Connect},
    {"POST", "/timeout", SetTimeout},
    {"POST", "/pause", Pause},
    {"POST", "/fork", Fork},
    {"PUT", "/network", SetNetwork},
    {"GET", "/metrics", Measure},
});

}  // namespace

Task<> ServeControl(Call& call, const Parts& parts) {
  const http::Request& request = call.Head();
  if (IsCreate(request)) co_return co_await Create(call, parts);
  if (IsListing(request)) co_return co_await List(call, parts);
  const std::string named = "/sandboxes/" + call.Box().id;
  for (const Action& action : kActions) {
    if (call.Box().id.empty() || action.method != request.method) continue;
    if (request.path.substr(request.path.find(named) + named.size()) == action.last) {
      co_return co_await action.serve(call, parts);
    }
  }
  co_return Fail(Code::kUnsupported, fmt::format("dsec does not support E2B's {} {:.200}",
                                                 request.method, request.path));
}

Task<SandboxInfo> Awaken(SandboxService& sandboxes, SandboxRef box) {
  Result<SandboxInfo> found = co_await GetLive(sandboxes, box);
  if (!found && found.error().code == Code::kNotFound) co_return NotRunning(box.id);
  DSEC_CO_LET(SandboxInfo info, std::move(found));
  // One that was made natively resumes on use, as it always does.
  if (info.state != SandboxState::kPaused || !info.labels.contains(label::kTemplate))
    co_return info;
  if (!info.labels.contains(label::kAutoResume)) co_return NotRunning(info.id);
  const auto timeout = static_cast<double>(ParseInt(LabelOf(info, label::kTimeout)).value_or(0));
  DSEC_CO_TRY(co_await sandboxes.SetDeadline(box, std::max(timeout, kUsualTimeout)));
  co_return co_await sandboxes.Resume(box);
}

}  // namespace dsec::e2b
