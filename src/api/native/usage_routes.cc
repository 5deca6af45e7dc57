#include "api/native/usage_routes.h"

#include <algorithm>
#include <array>
#include <map>

#include "api/native/routes.h"

namespace dsec::native {
namespace {

struct UsageSums {
  int64_t running = 0;
  int64_t paused = 0;
  double cpu_limit = 0;
  double cpu_use = 0;
  int64_t memory_limit = 0;
  int64_t memory = 0;

  void Include(const LastReading& box) {
    ++(box.paused ? paused : running);
    cpu_limit += box.cpu_limit;
    cpu_use += box.cpu_use;
    memory_limit += box.memory_limit;
    memory += box.memory;
  }

  Json After(JsonObject& object) const {
    return object.Add("running", running)
        .Add("paused", paused)
        .Add("cpu_limit", cpu_limit)
        .Add("cpu_use", cpu_use)
        .Add("memory_limit", memory_limit)
        .Add("memory", memory)
        .Finish();
  }
};

Json EncodeReading(const LastReading& box) {
  return JsonObject()
      .Add("id", box.id)
      .Add("state", box.paused ? "paused" : "running")
      .Add("image", box.image)
      .Add("job", box.job)
      .Add("created_at", box.created_at)
      .Add("cpu_limit", box.cpu_limit)
      .Add("cpu_use", box.cpu_use)
      .Add("memory_limit", box.memory_limit)
      .Add("memory", box.memory)
      .Finish();
}

std::vector<Json> BusiestOf(std::vector<LastReading>& boxes, const Ranking& ranking) {
  const auto end = boxes.begin() + static_cast<ptrdiff_t>(std::min(ranking.limit, boxes.size()));
  std::ranges::partial_sort(boxes, end, {}, [&](const LastReading& box) {
    return ranking.Place(box.cpu_use, static_cast<double>(box.memory), box.id);
  });
  std::vector<Json> busiest;
  std::transform(boxes.begin(), end, std::back_inserter(busiest), EncodeReading);
  return busiest;
}

Json EncodeUsage(std::vector<LastReading> boxes, const Ranking& ranking) {
  UsageSums total;
  std::map<std::string, UsageSums> by_job;
  for (const LastReading& box : boxes) {
    total.Include(box);
    if (!box.job.empty()) by_job[box.job].Include(box);
  }
  std::vector<Json> jobs;
  jobs.reserve(by_job.size());
  for (const auto& [name, sums] : by_job)
    jobs.push_back(sums.After(JsonObject().Add("name", name)));
  JsonObject nameless;
  return JsonObject()
      .Add("total", total.After(nameless))
      .Add("jobs", jobs)
      .Add("sandboxes", BusiestOf(boxes, ranking))
      .Add("absent", std::vector<std::string>())
      .Finish();
}

Task<> RankUsage(Call& call, const Services& services) {
  DSEC_CO_LET(const Ranking ranking, Ranking::From(call.Parameters()));
  const JobRef job{call.Who(), call.Parameters().Text("job")};
  DSEC_CO_LET(auto boxes, services.sandboxes.LastReadings(job));
  Json usage = EncodeUsage(std::move(boxes), ranking);
  co_return co_await call.Reply(std::move(usage));
}

constexpr auto kUsageRoutes = std::to_array<Route>({
    {"GET", "/v1/usage", RankUsage, "job sort limit"},
});

}  // namespace

Result<Ranking> Ranking::From(const Query& query) {
  constexpr size_t kUsualLimit = 20;
  const std::string sort = query.Text("sort");
  if (!sort.empty() && sort != "cpu" && sort != "memory") {
    return Fail(Code::kInvalidArgument, "query parameter \"sort\" must be cpu or memory");
  }
  DSEC_LET(const size_t limit, query.Limit(kUsualLimit));
  return Ranking{sort == "memory", limit};
}

std::span<const Route> UsageRoutes() { return kUsageRoutes; }

}  // namespace dsec::native
