#include "api/gateway/activity.h"

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <map>

#include "api/gateway/inquiry.h"
#include "api/native/activity.h"
#include "base/fan_out.h"
#include "http/proxy.h"
#include "metrics/activity.h"

namespace dsec::gateway {
namespace {

namespace json = boost::json;

double TimeAt(const json::value& object, std::string_view name) {
  return object.at(name).to_number<double>();
}

void AddCounts(json::value& sum, const json::value& more) {
  if (sum.is_object() && more.is_object()) {
    for (const auto& [name, value] : more.get_object()) {
      if (name != "time") AddCounts(sum.get_object()[name], value);
    }
  } else if (sum.is_array() && more.is_array()) {
    const size_t shared = std::min(sum.get_array().size(), more.get_array().size());
    for (size_t i = 0; i < shared; ++i) AddCounts(sum.get_array()[i], more.get_array()[i]);
  } else if (sum.is_int64() && more.is_int64()) {
    sum = sum.get_int64() + more.get_int64();
  } else if (sum.is_number() && more.is_number()) {
    sum = sum.to_number<double>() + more.to_number<double>();
  } else if (sum.is_null()) {
    sum = more;
  }
}

// Takes each answer as it comes, so that it never holds those of all nodes.
class ActivitySum {
 public:
  explicit ActivitySum(json::value own) : whole_(std::move(own)) { Add(whole_); }

  void Add(json::value& answer) {
    earliest_ = std::min(earliest_, TimeAt(answer, "now"));
    for (json::value& point : answer.at("points").as_array()) {
      json::value& sum = points_[TimeAt(point, "time")];
      if (sum.is_null()) {
        sum = std::move(point);
      } else {
        AddCounts(sum, point);
      }
    }
    for (json::value& fault : answer.at("faults").as_array()) {
      const double time = TimeAt(fault, "time");
      faults_.emplace(time, std::move(fault));
      if (faults_.size() > metrics::Activity::kFaultsKept) faults_.erase(std::prev(faults_.end()));
    }
  }

  void Miss(const std::string& node) { whole_.at("absent").as_array().emplace_back(node); }

  Json Finish() {
    json::array& points = whole_.at("points").emplace_array();
    // A step that one of them had not completed would never be asked for again.
    for (auto& [time, point] : points_) {
      if (time + metrics::Activity::kStep <= earliest_) points.push_back(std::move(point));
    }
    json::array& faults = whole_.at("faults").emplace_array();
    for (auto& [time, fault] : faults_) faults.push_back(std::move(fault));
    return {json::serialize(whole_)};
  }

 private:
  json::value whole_;
  double earliest_ = kForever;
  std::map<double, json::value> points_;
  std::multimap<double, json::value, std::greater<>> faults_;
};

Task<bool> AddNode(std::shared_ptr<cluster::Peer> peer, native::Call& call, ActivitySum& sum) {
  constexpr double kPatienceInDoubt = 0.5;
  Inquiry inquiry{call.Who(), "GET", http::TargetOf(call.GetExchange().Head())};
  if (peer->IsSuspect() || !peer->leased) inquiry.patience = kPatienceInDoubt;
  Result<json::object> answer = co_await Inquire(peer, inquiry);
  if (answer) {
    json::value activity = std::move(*answer);
    sum.Add(activity);
  } else {
    sum.Miss(peer->Name());
  }
  co_return true;
}

}  // namespace

Task<> SumActivity(native::Call& call, cluster::Fleet& fleet) {
  DSEC_CO_LET(const Json own, native::DescribeActivity(call));
  ActivitySum sum(json::parse(own.text));
  const cluster::Peers peers = fleet.Present();
  const IndexedWork ask = [&](size_t index) { return AddNode(peers[index], call, sum); };
  DSEC_CO_TRY(co_await FanOut(fleet.GetLoop(), peers.size(), INT32_MAX, ask));
  co_return co_await call.Reply(sum.Finish());
}

}  // namespace dsec::gateway
