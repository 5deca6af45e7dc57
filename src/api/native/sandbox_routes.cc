#include <array>

#include "api/native/batch.h"
#include "api/native/streamed.h"
#include "cluster/quotas.h"
#include "http/trace.h"
#include "workflow/leaks/leaks.h"

namespace dsec::native {
namespace {

Task<> Create(Call& call, const Services& services) {
  DSEC_CO_LET(SandboxSpec spec, co_await ReadSandboxSpec(call.Body()));
  DSEC_CO_LET(const auto sandbox, co_await services.sandboxes.Create(call.Who(), std::move(spec)));
  co_return co_await call.Reply(Encode(sandbox), 201);
}

Task<Json> CreateAs(const Call& call, SandboxService& sandboxes, SandboxSpec spec) {
  DSEC_CO_LET(const SandboxInfo sandbox, co_await sandboxes.Create(call.Who(), std::move(spec)));
  co_return Encode(sandbox);
}

Task<> StopByName(const Call& call, SandboxService& sandboxes, std::string id) {
  const SandboxRef box{call.Who(), std::move(id)};
  DSEC_CO_TRY(co_await sandboxes.Stop(box));
  co_return Ok();
}

Task<> CreateMany(Call& call, const Services& services) {
  constexpr int kAtOnce = 128;
  const BatchWork work{
      .create = [&](const SandboxSpec& spec,
                    std::string_view /*json*/) { return CreateAs(call, services.sandboxes, spec); },
      .stop = [&](std::string id) { return StopByName(call, services.sandboxes, std::move(id)); },
      .at_once = kAtOnce,
      .rate = services.administration.quotas.RateOf(call.Who().project)};
  co_return co_await ServeBatch(call, work);
}

Task<> List(Call& call, const Services& services) {
  DSEC_CO_LET(SandboxFilter filter, call.Parameters().Filter());
  const size_t limit = filter.limit;
  if (limit != SIZE_MAX) ++filter.limit;  // Tells whether more follow.
  DSEC_CO_LET(auto sandboxes, co_await services.sandboxes.List(call.Who(), filter));
  std::optional<std::string> next;
  if (sandboxes.size() > limit) {
    sandboxes.pop_back();
    next = CursorAt(PlaceInList(sandboxes.back().created_at, sandboxes.back().id));
  }
  Json page = JsonObject().Add("sandboxes", EncodeEach(sandboxes)).Add("next", next).Finish();
  co_return co_await call.Reply(std::move(page));
}

Task<> Get(Call& call, const Services& services) {
  DSEC_CO_LET(const auto sandbox, co_await services.sandboxes.Get(call.Box()));
  co_return co_await call.Reply(Encode(sandbox));
}

Task<> Stop(Call& call, const Services& services) {
  DSEC_CO_LET(const auto sandbox, co_await services.sandboxes.Stop(call.Box()));
  co_return co_await call.Reply(Encode(sandbox));
}

Task<> Pause(Call& call, const Services& services) {
  DSEC_CO_TRY(co_await ReadNoFields(call.Body()));
  DSEC_CO_LET(const PauseReport report, co_await services.sandboxes.Pause(call.Box()));
  co_return co_await call.Reply(Encode(report));
}

Task<> Resume(Call& call, const Services& services) {
  DSEC_CO_TRY(co_await ReadNoFields(call.Body()));
  DSEC_CO_LET(const auto sandbox, co_await services.sandboxes.Resume(call.Box()));
  co_return co_await call.Reply(Encode(sandbox));
}

Task<> SetDeadline(Call& call, const Services& services) {
  DSEC_CO_LET(const double seconds, co_await ReadDeadline(call.Body()));
  DSEC_CO_LET(const auto sandbox, co_await services.sandboxes.SetDeadline(call.Box(), seconds));
  co_return co_await call.Reply(Encode(sandbox));
}

Task<> MeasureSandbox(Call& call, const Services& services) {
  DSEC_CO_LET(const Stats stats, co_await services.sandboxes.MeasureSandbox(call.Box()));
  co_return co_await call.Reply(Encode(stats));
}

Task<> MeasureNode(Call& call, const Services& services) {
  DSEC_CO_LET(const bool exact, call.Parameters().Flag("exact"));
  DSEC_CO_LET(const Stats stats, co_await services.sandboxes.MeasureNode(call.Who(), exact));
  co_return co_await call.Reply(Encode(stats));
}

Task<> ReadJournal(Call& call, const Services& services) {
  // Old journals go as the settings ask, and whoever looks for one has lost no work.
  http::TraceOf(call.GetExchange().Head()).harmless = Code::kResultExpired;
  const Query& query = call.Parameters();
  const auto unlimited_unless = [&](std::string_view name) {
    return query.Text(name).empty() ? INT64_MAX : query.Offset(name);
  };
  DSEC_CO_LET(const int64_t after, query.Offset("after"));
  DSEC_CO_LET(const int64_t last, unlimited_unless("last"));
  DSEC_CO_LET(const int64_t clip, unlimited_unless("clip"));
  DSEC_CO_LET(const size_t limit, query.Limit(SIZE_MAX));
  const std::string op = query.Text("op");
  const int64_t first = query.Text("after").empty() ? 0 : std::min(after, INT64_MAX - 1) + 1;
  DSEC_CO_LET(const auto source, co_await services.sandboxes.ReadJournal(call.Box(), first));
  source->SkipTo(source->Size() - last);
  DSEC_CO_TRY(co_await call.BeginLines());
  for (size_t sent = 0; sent < limit;) {
    Result<std::optional<JournalEntry>> next = co_await source->Next();
    if (!next) co_return co_await call.SendErrorLine(next.error());
    std::optional<JournalEntry>& entry = *next;
    if (!entry) break;
    if (!op.empty() && entry->op != op) continue;
    ++sent;
    Clip(*entry, clip);
    Json line = JsonObject().Add("type", "entry").Add("entry", Encode(*entry)).Finish();
    DSEC_CO_TRY(co_await call.SendLine(std::move(line)));
  }
  Json end = ResultLine().Add("entries", source->Size()).Finish();
  co_return co_await call.SendLine(std::move(end));
}

Task<> ListChanges(Call& call, const Services& services) {
  ChangeQuery query;
  DSEC_CO_LET(query.limit, call.Parameters().Limit(query.limit));
  if (std::string path = call.Parameters().Text("path"); !path.empty())
    query.path = std::move(path);
  DSEC_CO_LET(const FileChanges list, co_await services.sandboxes.ListChanges(call.Box(), query));
  Json reply = JsonObject()
                   .Add("changes", EncodeEach(list.changes))
                   .Add("truncated", list.truncated)
                   .Finish();
  co_return co_await call.Reply(std::move(reply));
}

Task<Json> Pack(Call& call, const Services& services, Feed& /*feed*/) {
  DSEC_CO_LET(const bool has_answers, call.Parameters().Flag("answers"));
  HeadedBody body(call);
  const JsonBody json = has_answers ? call.Body(body.FirstLine()) : call.Body();
  DSEC_CO_LET(const PackSpec spec, co_await ReadPackSpec(json));
  DSEC_CO_TRY(CheckTargetName(spec.name));
  leaks::Answers answers;
  if (has_answers) {
    if (!spec.scrub) co_return Fail(Code::kInvalidArgument, "answers are only for scrub");
    DSEC_CO_LET(answers, co_await leaks::ReadAnswers(call.GetLoop(), body));
  }
  Task<ImageInfo> packing =
      spec.scrub
          ? leaks::PackScrubbed(services.sandboxes, call.Box(), spec.op_id, spec.name, answers)
          : services.sandboxes.PackDiff(call.Box(), spec.op_id, spec.name);
  DSEC_CO_LET(const ImageInfo image, co_await std::move(packing));
  co_return ResultLine().Add("image", Encode(image)).Finish();
}

Task<Json> FindLeaks(Call& call, const Services& services, Feed& /*feed*/) {
  HeadedBody body(call);
  DSEC_CO_TRY(co_await ReadNoFields(call.Body(body.FirstLine())));
  DSEC_CO_LET(const leaks::Answers answers, co_await leaks::ReadAnswers(call.GetLoop(), body));
  DSEC_CO_LET(const auto findings, co_await leaks::Find(services.sandboxes, call.Box(), answers));
  co_return ResultLine().Add("findings", EncodeEach(findings)).Finish();
}

Task<Json> Fork(Call& call, const Services& services, Feed& /*feed*/) {
  DSEC_CO_LET(const ForkSpec spec, co_await ReadForkSpec(call.Body()));
  DSEC_CO_LET(const auto copies,
              co_await services.sandboxes.Fork(call.Box(), spec.op_id, spec.count, spec.memory));
  co_return ResultLine().Add("sandboxes", EncodeEach(copies)).Finish();
}

constexpr auto kSandboxRoutes = std::to_array<Route>({
    {"POST", "/v1/sandboxes", Create},
    {"GET", "/v1/sandboxes", List,
     "job label all state verdict min_reward max_reward order limit after"},
    {"POST", "/v1/sandboxes/batch", CreateMany},
    {"GET", "/v1/sandboxes/{id}", Get},
    {"DELETE", "/v1/sandboxes/{id}", Stop},
    {"POST", "/v1/sandboxes/{id}/pause", Pause},
    {"POST", "/v1/sandboxes/{id}/resume", Resume},
    {"PUT", "/v1/sandboxes/{id}/deadline", SetDeadline},
    {"GET", "/v1/sandboxes/{id}/journal", ReadJournal, "after last op limit clip"},
    {"GET", "/v1/sandboxes/{id}/changes", ListChanges, "path limit"},
    {"GET", "/v1/sandboxes/{id}/stats", MeasureSandbox},
    {"GET", "/v1/stats", MeasureNode, "exact"},
    {"POST", "/v1/sandboxes/{id}/pack", Streamed<Pack>, "answers"},
    {"POST", "/v1/sandboxes/{id}/leaks", Streamed<FindLeaks>},
    {"POST", "/v1/sandboxes/{id}/fork", Streamed<Fork>},
});

}  // namespace

std::span<const Route> SandboxRoutes() { return kSandboxRoutes; }

}  // namespace dsec::native
