#include <array>
#include <cmath>
#include <numeric>

#include "api/native/activity.h"
#include "api/native/routes.h"
#include "base/clock.h"
#include "metrics/activity.h"

namespace dsec::native {
namespace {

using metrics::Activity;

Result<double> ReadSince(const Query& query) {
  const Result<std::optional<double>> since = query.Number("since");
  if (since && since->value_or(0) >= 0) return since->value_or(0);
  return Fail(Code::kInvalidArgument, "the parameter since must be a time in seconds since 1970");
}

Json EncodePoint(const Activity::Point& point, bool with_cache) {
  const std::vector latencies(point.create_latency.begin(), point.create_latency.end());
  JsonObject failures;
  for (const Fault fault : {Fault::kPlatform, Fault::kWorkload, Fault::kCaller}) {
    failures.Add(NameOf(fault), point.failures.at(static_cast<size_t>(fault)));
  }
  const auto shown = [&](int64_t count) {
    return with_cache ? std::optional(count) : std::nullopt;
  };
  return JsonObject()
      .Add("time", point.time)
      .Add("running", point.level.running)
      .Add("paused", point.level.paused)
      .Add("memory_limit", point.level.memory_limit)
      .Add("memory", point.level.memory)
      .Add("cpu_use", std::round(point.level.cpu_use * 1000) / 1000)
      .Add("created", std::reduce(latencies.begin(), latencies.end()))
      .Add("create_latency", latencies)
      .Add("cache_hits", shown(point.cache_hits))
      .Add("cache_misses", shown(point.cache_misses))
      .Add("failures", failures.Finish())
      .Finish();
}

Json EncodeIncident(const Activity::Incident& incident) {
  const auto known = [](const std::string& text) {
    return text.empty() ? std::nullopt : std::optional(text);
  };
  const CodeInfo& info = Describe(incident.error.code);
  return JsonObject()
      .Add("time", incident.time)
      .Add("code", info.name)
      .Add("fault", NameOf(info.fault))
      .Add("message", incident.error.message)
      .Add("request_id", incident.request_id)
      .Add("sandbox", known(incident.sandbox))
      .Add("node", known(incident.node))
      .Finish();
}

Task<> GetActivity(Call& call, const Services& /*services*/) {
  DSEC_CO_LET(Json activity, DescribeActivity(call));
  co_return co_await call.Reply(std::move(activity));
}

constexpr auto kActivityRoutes = std::to_array<Route>({
    {"GET", "/v1/activity", GetActivity, "since"},
});

}  // namespace

Result<Json> DescribeActivity(const Call& call) {
  DSEC_LET(const double since, ReadSince(call.Parameters()));
  const bool sees_all = CheckRights(call.Who(), {"GET", "/v1/store"}).has_value();
  const double now = WallTime();
  const Activity::History history =
      metrics::OwnActivity().Read(now, call.Who().project, since, sees_all);
  std::vector<Json> points;
  std::vector<Json> faults;
  points.reserve(history.points.size());
  faults.reserve(history.faults.size());
  for (const Activity::Point& point : history.points)
    points.push_back(EncodePoint(point, sees_all));
  for (const Activity::Incident& fault : history.faults) faults.push_back(EncodeIncident(fault));
  return JsonObject()
      .Add("step", Activity::kStep)
      .Add("now", now)
      .Add("latency_bounds",
           std::vector(metrics::kLatencyBounds.begin(), metrics::kLatencyBounds.end()))
      .Add("points", points)
      .Add("faults", faults)
      .Add("absent", std::vector<std::string>())
      .Finish();
}

std::span<const Route> ActivityRoutes() { return kActivityRoutes; }

}  // namespace dsec::native
