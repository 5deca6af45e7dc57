#include "api/gateway/sums.h"

#include <fmt/format.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <map>
#include <set>

#include "api/gateway/adding.h"
#include "api/gateway/inquiry.h"
#include "api/gateway/relay.h"
#include "api/native/streamed.h"
#include "base/json_text.h"
#include "base/text.h"

namespace dsec::gateway {
namespace {

namespace json = boost::json;

Inquiry SameAs(native::Call& call) {
  const http::Request& request = call.GetExchange().Head();
  return {call.Who(), request.method, TargetOf(request)};
}

Task<> ReplyWith(native::Call& call, const json::value& value) {
  return call.Reply({json::serialize(value)});
}

// Every node keeps the lease. The one that was renewed last speaks for all.
void AddJob(json::value& sum, const json::value& job) {
  if (sum.is_null()) {
    sum = job;
    return;
  }
  for (const char* count : {"running", "paused", "ended"}) AddInto(sum.at(count), job.at(count));
  json::value& lease = sum.at("lease");
  const json::value& other = job.at("lease");
  if (lease.is_null() ||
      (!other.is_null() && NumberAt(other, "expires_in") > NumberAt(lease, "expires_in"))) {
    lease = other;
  }
}

JobRewards RewardsIn(const json::object& answer) {
  JobRewards rewards{.graded = answer.at("graded").as_int64(),
                     .ungraded = answer.at("ungraded").as_int64()};
  if (rewards.graded > 0) {
    rewards.mean = Tidy(answer.at("mean").to_number<double>());
    rewards.min = Tidy(answer.at("min").to_number<double>());
    rewards.max = Tidy(answer.at("max").to_number<double>());
  }
  for (const auto& [status, count] : answer.at("statuses").as_object()) {
    rewards.statuses.emplace(status, count.as_int64());
  }
  for (const json::value& value : answer.at("values").as_array()) {
    rewards.values.push_back({Tidy(NumberAt(value, "reward")), value.at("count").as_int64()});
  }
  return rewards;
}

// A node that was lost is pending for a while after it has come back.
void NoteAbsent(const cluster::Fleet& fleet, std::set<std::string>& names) {
  for (const auto& [name, member] : fleet.GetDirectory().Current()->members) {
    if (!member.IsPresent() && !member.hidden) names.insert(name);
  }
}

std::string WithLimit(const http::Request& request, size_t limit) {
  std::string target = fmt::format("{}?limit={}", request.path, limit);
  for (const std::string_view part : Split(request.query, '&')) {
    if (!part.empty() && !part.starts_with("limit=")) target.append("&").append(part);
  }
  return target;
}

Task<Json> Prefetch(native::Call& call, cluster::Fleet& fleet) {
  DSEC_CO_TRY(co_await native::ReadNoFields(call.Body()));
  const Inquiry inquiry = SameAs(call);
  DSEC_CO_TRY(co_await InquireOfAll(fleet, inquiry));
  co_return native::ResultLine().Finish();
}

}  // namespace

// Each node is asked for a little more than its share. The page ends where the first of their
// answers does, since that node may have more before the others' next.
Task<> ListSandboxes(native::Call& call, cluster::Fleet& fleet) {
  constexpr size_t kSlack = 16;
  DSEC_CO_LET(const SandboxFilter filter, call.Parameters().Filter());
  Inquiry inquiry = SameAs(call);
  if (filter.limit != SIZE_MAX) {
    const size_t share = (2 * filter.limit / std::max<size_t>(fleet.Present().size(), 1)) + kSlack;
    inquiry.target = WithLimit(call.GetExchange().Head(), std::min(filter.limit, share));
  }
  DSEC_CO_LET(Answers pages, co_await InquireOfAll(fleet, inquiry));
  const auto precedes = [&](const ListPlace& a, const ListPlace& b) {
    return filter.newest_first ? b < a : a < b;
  };
  std::map<ListPlace, json::value*, std::function<bool(const ListPlace&, const ListPlace&)>> merged(
      precedes);
  std::optional<ListPlace> end;
  for (json::object& page : pages) {
    ListPlace place;
    for (json::value& box : page.at("sandboxes").as_array()) {
      place = PlaceInList(NumberAt(box, "created_at"), std::string(box.at("id").as_string()));
      merged[place] = &box;
    }
    if (!page["next"].is_null() && (!end || precedes(place, *end))) end = place;
  }
  if (merged.size() > filter.limit) {
    const ListPlace& last =
        std::next(merged.begin(), static_cast<ptrdiff_t>(filter.limit) - 1)->first;
    if (!end || precedes(last, *end)) end = last;
  }
  json::array sandboxes;
  for (const auto& [place, box] : merged) {
    if (!end || !precedes(*end, place)) sandboxes.push_back(std::move(*box));
  }
  json::object page;
  page["sandboxes"] = std::move(sandboxes);
  page["next"] = end ? json::value(native::CursorAt(*end)) : json::value();
  const json::value whole = std::move(page);
  co_return co_await ReplyWith(call, whole);
}

// A job that lives on one node may have only ended sandboxes on another.
Task<> ListJobs(native::Call& call, cluster::Fleet& fleet) {
  DSEC_CO_LET(const bool all, call.Parameters().Flag("all"));
  const Inquiry inquiry{call.Who(), "GET", "/v1/jobs?all=true"};
  DSEC_CO_LET(const Answers listings, co_await InquireOfAll(fleet, inquiry));
  std::map<std::string, json::value> named;
  for (const json::object& listing : listings) {
    for (const json::value& job : listing.at("jobs").as_array()) {
      AddJob(named[std::string(job.at("name").as_string())], job);
    }
  }
  json::value listing;
  json::array& jobs = listing.emplace_object()["jobs"].emplace_array();
  for (auto& [name, job] : named) {
    const bool has_live = NumberAt(job, "running") + NumberAt(job, "paused") > 0;
    if (all || has_live || !job.at("lease").is_null()) jobs.push_back(std::move(job));
  }
  co_return co_await ReplyWith(call, listing);
}

// Only a node knows which jobs it had, so every one that could not be asked is named.
Task<> SumRewards(native::Call& call, cluster::Fleet& fleet) {
  const Inquiry inquiry = SameAs(call);
  std::set<std::string> absent;
  NoteAbsent(fleet, absent);
  DSEC_CO_LET(const Answers answers, co_await InquireOfAll(fleet, inquiry));
  NoteAbsent(fleet, absent);
  std::vector<JobRewards> parts;
  for (const json::object& answer : answers) parts.push_back(RewardsIn(answer));
  json::value sum = json::parse(native::Encode(Merged(parts)).text);
  for (const std::string& name : absent) sum.at("absent").as_array().emplace_back(name);
  co_return co_await ReplyWith(call, sum);
}

Task<> ActOnJob(native::Call& call, cluster::Fleet& fleet) {
  Inquiry inquiry = SameAs(call);
  const size_t parts = Split(call.GetExchange().Head().path, '/').size();
  const bool renews = inquiry.method == "PUT";
  const bool pauses = inquiry.method == "POST" && inquiry.target.ends_with("/pause");
  const bool stops = inquiry.method == "DELETE" && parts == Split("/v1/jobs/{job}", '/').size();
  DSEC_CO_LET(inquiry.body, co_await native::ReadJsonText(call.Body()));
  if (renews) {
    // A node that is away must not make the lease lapse on the others.
    constexpr double kLeastPatience = 0.25;
    TextSource text(inquiry.body);
    DSEC_CO_LET(const double ttl, co_await native::ReadLeaseTime(call.Body(text)));
    inquiry.patience = std::max(ttl / 4, kLeastPatience);
  }
  // The first time ends the workers, which meanwhile resume or replace sandboxes on other nodes.
  if (pauses || stops) DSEC_CO_TRY(co_await InquireOfAll(fleet, inquiry));
  DSEC_CO_LET(const Answers answers, co_await InquireOfAll(fleet, inquiry, renews));
  json::value job;
  json::value remark = "";
  for (const json::object& answer : answers) {
    AddJob(job, pauses ? answer.at("job") : answer);
    if (pauses && !answer.at("not_reclaimed").as_string().empty())
      remark = answer.at("not_reclaimed");
  }
  if (pauses) job = json::object({{"job", job}, {"not_reclaimed", remark}});
  co_return co_await ReplyWith(call, job);
}

Task<> SumStats(native::Call& call, cluster::Fleet& fleet) {
  const Inquiry inquiry = SameAs(call);
  DSEC_CO_LET(const Answers answers, co_await InquireOfAll(fleet, inquiry));
  json::value sum;
  for (const json::object& answer : answers) AddInto(sum, answer);
  json::object& stats = sum.as_object();
  if (stats.contains("node")) stats["node"].at("name") = "cluster";
  if (stats.contains("overcommit")) {
    Limits all{0, 0, 0};
    for (const auto& peer : fleet.Present()) {
      const Limits& one = peer->standing.offer.capacity;
      all = {all.cpus + one.cpus, all.memory_mb + one.memory_mb, all.disk_mb + one.disk_mb};
    }
    const auto ratio = [&](const char* limit, auto capacity) {
      return capacity > 0 ? NumberAt(sum, limit) / static_cast<double>(capacity) : 0;
    };
    stats["overcommit"] = json::object({{"cpu", ratio("cpu_limit", all.cpus)},
                                        {"memory", ratio("memory_limit", all.memory_mb << 20)},
                                        {"disk", ratio("disk_limit", all.disk_mb << 20)}});
  }
  co_return co_await ReplyWith(call, sum);
}

Task<> PrefetchEverywhere(native::Call& call, cluster::Fleet& fleet) {
  return native::ServeLines(call, [&](native::Feed& /*feed*/) { return Prefetch(call, fleet); });
}

}  // namespace dsec::gateway
