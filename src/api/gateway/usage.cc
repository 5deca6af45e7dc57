#include "api/gateway/usage.h"

#include <boost/json/serialize.hpp>
#include <map>

#include "api/gateway/adding.h"
#include "api/gateway/inquiry.h"
#include "api/native/usage_routes.h"
#include "http/proxy.h"

namespace dsec::gateway {
namespace {

namespace json = boost::json;

Json CombineUsage(const std::vector<json::value>& answers, const Absence& absence,
                  const native::Ranking& ranking) {
  json::value total;
  std::map<std::string_view, json::value> by_job;
  std::map<decltype(ranking.Place(0, 0, "")), const json::value*> ranked;
  for (const json::value& answer : answers) {
    AddInto(total, answer.at("total"));
    for (const json::value& job : answer.at("jobs").as_array()) {
      AddInto(by_job[job.at("name").as_string()], job);
    }
    for (const json::value& box : answer.at("sandboxes").as_array()) {
      ranked[ranking.Place(NumberAt(box, "cpu_use"), NumberAt(box, "memory"),
                           box.at("id").as_string())] = &box;
      if (ranked.size() > ranking.limit) ranked.erase(std::prev(ranked.end()));
    }
  }
  json::array jobs;
  for (auto& [name, job] : by_job) jobs.push_back(std::move(job));
  json::array sandboxes;
  for (const auto& [place, box] : ranked) sandboxes.push_back(*box);
  return {json::serialize(json::object{
      {"total", total}, {"jobs", jobs}, {"sandboxes", sandboxes}, {"absent", absence.nodes}})};
}

}  // namespace

Task<> MergeUsage(native::Call& call, cluster::Fleet& fleet) {
  constexpr double kPatience = 2;
  DSEC_CO_LET(const auto ranking, native::Ranking::From(call.Parameters()));
  co_await fleet.Freshen();
  const Inquiry inquiry{call.Who(), "GET", http::TargetOf(call.GetExchange().Head()), "",
                        kPatience};
  std::vector<json::value> answers;
  const Taker take = [&](json::value answer) { answers.push_back(std::move(answer)); };
  DSEC_CO_LET(const Absence absence, co_await InquireOfThoseWhoAnswer(fleet, inquiry, take));
  if (answers.empty()) co_return Fail(absence.failure);
  Json merged = CombineUsage(answers, absence, ranking);
  co_return co_await call.Reply(std::move(merged));
}

}  // namespace dsec::gateway
