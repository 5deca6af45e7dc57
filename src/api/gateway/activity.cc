#include "api/gateway/activity.h"

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <map>

#include "api/gateway/adding.h"
#include "api/gateway/inquiry.h"
#include "api/native/activity.h"
#include "http/proxy.h"
#include "metrics/activity.h"

namespace dsec::gateway {
namespace {

namespace json = boost::json;

// Takes each answer as it comes, so that it never holds those of all nodes.
class ActivitySum {
 public:
  explicit ActivitySum(json::value own) : whole_(std::move(own)) { Add(whole_); }

  void Add(json::value& answer) {
    earliest_ = std::min(earliest_, NumberAt(answer, "now"));
    for (const json::value& point : answer.at("points").as_array()) {
      AddInto(points_[NumberAt(point, "time")], point);
    }
    for (json::value& fault : answer.at("faults").as_array()) {
      const double time = NumberAt(fault, "time");
      faults_.emplace(time, std::move(fault));
      if (faults_.size() > metrics::Activity::kFaultsKept) faults_.erase(std::prev(faults_.end()));
    }
  }

  Json Finish(const Absence& absence) {
    whole_.at("absent") = absence.nodes;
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

}  // namespace

Task<> SumActivity(native::Call& call, cluster::Fleet& fleet) {
  DSEC_CO_LET(const Json own, native::DescribeActivity(call));
  ActivitySum sum(json::parse(own.text));
  const Inquiry inquiry{call.Who(), "GET", http::TargetOf(call.GetExchange().Head())};
  const Taker take = [&](json::value answer) { sum.Add(answer); };
  DSEC_CO_LET(const Absence absence, co_await InquireOfThoseWhoAnswer(fleet, inquiry, take));
  co_return co_await call.Reply(sum.Finish(absence));
}

}  // namespace dsec::gateway
