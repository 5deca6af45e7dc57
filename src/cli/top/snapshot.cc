#include "cli/top/snapshot.h"

#include <fmt/core.h>

#include <cmath>

#include "base/clock.h"

namespace dsec::cli::top {
namespace {

// Its points are chosen by the server's clock, so a wrong guess of that costs a second request.
Result<Json> RecentActivity(Client& client, double& lead) {
  constexpr double kMargin = 15;
  for (bool again = false;; again = true) {
    const double since = std::max(WallTime() + lead - kWindowSeconds - (2 * kMargin), 0.0);
    DSEC_LET(Json activity, client.Call("GET", fmt::format("/v1/activity?since={:.0f}", since)));
    const double guess = std::exchange(lead, NumberOf(activity, "now") - WallTime());
    if (again || std::abs(lead - guess) < kMargin) return activity;
  }
}

}  // namespace

Result<Snapshot> TakeSnapshot(Client& client, const Question& question, double lead) {
  Snapshot next{.lead = lead};
  DSEC_LET(const Json key, client.Call("GET", "/v1/me"));
  next.project = TextOf(key, "project");
  DSEC_LET(next.usage, client.Call("GET", fmt::format("/v1/usage?sort={}&limit={}&job={}",
                                                      question.by_memory ? "memory" : "cpu",
                                                      question.limit, UrlEscape(question.job))));
  next.activity = RecentActivity(client, next.lead);
  // Asking in vain would add to the very failures that are shown.
  if (next.project == "default" && TextOf(key, "role") == "admin") {
    next.nodes = client.Call("GET", "/v1/nodes");
  } else {
    next.nodes =
        Fail(Code::kPermissionDenied, "only an admin key of the project default sees nodes");
  }
  next.taken_at = WallTime() + next.lead;
  return next;
}

}  // namespace dsec::cli::top
