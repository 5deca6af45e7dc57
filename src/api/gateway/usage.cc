#include "api/gateway/usage.h"

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <map>

#include "api/gateway/inquiry.h"
#include "api/native/usage_routes.h"
#include "base/fan_out.h"
#include "http/proxy.h"

namespace dsec::gateway {
namespace {

namespace json = boost::json;

struct NodesUsage {
  Answers answers;
  json::array silent;
  Error failure{Code::kUnavailable, "the cluster has no node"};
};

Task<bool> AskForUsage(std::shared_ptr<cluster::Peer> peer, native::Call& call, NodesUsage& usage) {
  const double patience = peer->IsSuspect() || !peer->leased ? 0.5 : 2;
  const Inquiry inquiry{call.Who(), "GET", http::TargetOf(call.GetExchange().Head()), "", patience};
  Result<json::object> answer = co_await Inquire(peer, inquiry);
  if (answer) {
    usage.answers.push_back(std::move(*answer));
  } else {
    usage.silent.emplace_back(peer->Name());
    usage.failure = answer.error();
  }
  co_return true;
}

void AddFigures(json::object& sum, const json::value& more) {
  for (const auto& [name, value] : more.as_object()) {
    json::value& figure = sum[name];
    if (figure.is_int64() && value.is_int64()) {
      figure.get_int64() += value.get_int64();
    } else if (figure.is_number() && value.is_number()) {
      figure = figure.to_number<double>() + value.to_number<double>();
    } else {
      figure = value;
    }
  }
}

Json CombineUsage(const NodesUsage& usage, const native::Ranking& ranking) {
  json::object total;
  std::map<std::string_view, json::object> by_job;
  std::map<decltype(ranking.Place(0, 0, "")), const json::value*> ranked;
  for (const json::object& answer : usage.answers) {
    AddFigures(total, answer.at("total"));
    for (const json::value& job : answer.at("jobs").as_array()) {
      AddFigures(by_job[job.at("name").as_string()], job);
    }
    for (const json::value& box : answer.at("sandboxes").as_array()) {
      ranked[ranking.Place(box.at("cpu_use").to_number<double>(),
                           box.at("memory").to_number<double>(), box.at("id").as_string())] = &box;
      if (ranked.size() > ranking.limit) ranked.erase(std::prev(ranked.end()));
    }
  }
  json::array jobs;
  for (auto& [name, job] : by_job) jobs.push_back(std::move(job));
  json::array sandboxes;
  for (const auto& [place, box] : ranked) sandboxes.push_back(*box);
  return {json::serialize(json::object{
      {"total", total}, {"jobs", jobs}, {"sandboxes", sandboxes}, {"absent", usage.silent}})};
}

}  // namespace

Task<> MergeUsage(native::Call& call, cluster::Fleet& fleet) {
  DSEC_CO_LET(const auto ranking, native::Ranking::From(call.Parameters()));
  co_await fleet.Freshen();
  const cluster::Peers peers = fleet.Present();
  NodesUsage usage;
  const IndexedWork ask = [&](size_t index) { return AskForUsage(peers[index], call, usage); };
  DSEC_CO_TRY(co_await FanOut(fleet.GetLoop(), peers.size(), INT32_MAX, ask));
  if (usage.answers.empty()) co_return Fail(usage.failure);
  Json merged = CombineUsage(usage, ranking);
  co_return co_await call.Reply(std::move(merged));
}

}  // namespace dsec::gateway
