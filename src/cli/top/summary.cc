#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "cli/display/format.h"
#include "cli/display/printable.h"
#include "cli/top/views.h"

namespace dsec::cli::top {
namespace {

double AsNumber(const Json& value) { return value.is_number() ? value.to_number<double>() : 0; }

// The sums over the last kWindowSeconds.
struct Window {
  double seconds = 0;
  double created = 0;
  std::vector<double> latencies;
  std::array<double, 3> failures{};
};
constexpr auto kFaults = std::to_array<std::string_view>({"platform", "workload", "caller"});

Window WindowOf(const Json& activity) {
  const double step = std::max(NumberOf(activity, "step"), 1.0);
  const boost::json::array& all = ListOf(activity, "points");
  const auto points = std::span(all.data(), all.size())
                          .last(std::min(all.size(), static_cast<size_t>(kWindowSeconds / step)));
  Window window{.seconds = static_cast<double>(points.size()) * step};
  window.latencies.resize(ListOf(activity, "latency_bounds").size() + 1);
  for (const Json& point : points) {
    window.created += NumberOf(point, "created");
    const boost::json::array& counts = ListOf(point, "create_latency");
    for (size_t i = 0; i < std::min(counts.size(), window.latencies.size()); ++i) {
      window.latencies[i] += AsNumber(counts[i]);
    }
    for (size_t i = 0; i < kFaults.size(); ++i) {
      window.failures.at(i) += NumberOf(Member(point, "failures"), kFaults.at(i));
    }
  }
  return window;
}

std::string Duration(double seconds) {
  return seconds < 1 ? fmt::format("{:g} ms", seconds * 1000) : fmt::format("{:g} s", seconds);
}

// A histogram only tells between which bounds a quantile lies.
std::string Quantile(const Window& window, const boost::json::array& bounds, double share) {
  double left = share * std::accumulate(window.latencies.begin(), window.latencies.end(), 0.0);
  for (size_t i = 0; i < bounds.size(); ++i) {
    left -= window.latencies[i];
    if (left <= 0) return "<= " + Duration(AsNumber(bounds[i]));
  }
  return "> " + Duration(bounds.empty() ? 0 : AsNumber(bounds.back()));
}

Lines ActivityLines(const Result<Json>& activity, const std::string& scope) {
  if (!activity) return {"creates    unknown", "failures   unknown: " + activity.error().message};
  const Window window = WindowOf(*activity);
  if (window.seconds == 0) return {"creates    not counted yet", "failures   not counted yet"};
  const std::string span = fmt::format("in {:g}s{}", window.seconds, scope);
  std::string creates = fmt::format("creates    {:.0f} {}", window.created, span);
  if (window.created > 0) {
    const boost::json::array& bounds = ListOf(*activity, "latency_bounds");
    creates += fmt::format(", {:.1f}/s, p50 {}, p99 {}", window.created / window.seconds,
                           Quantile(window, bounds, 0.5), Quantile(window, bounds, 0.99));
  }
  const auto [platform, workload, caller] = window.failures;
  return {creates, fmt::format("failures   {:.0f} platform, {:.0f} workload, {:.0f} caller {}",
                               platform, workload, caller, span)};
}

std::string Gauge(double used, double asked) {
  constexpr size_t kWidth = 20;
  const double share = asked > 0 ? std::clamp(used / asked, 0.0, 1.0) : 0;
  return fmt::format("[{:{}}]", std::string(std::lround(share * kWidth), '|'), kWidth);
}

std::string Silence(const Json& usage) {
  Lines names;
  for (const Json& name : ListOf(usage, "absent")) {
    if (name.is_string()) names.emplace_back(name.get_string());
  }
  if (names.empty()) return "";
  return fmt::format(", without silent nodes: {}", fmt::join(names, " "));
}

}  // namespace

Lines Summary(const Snapshot& snapshot, const Question& question) {
  const Json& total = Member(snapshot.usage, "total");
  const auto figure = [&](std::string_view name) { return NumberOf(total, name); };
  Lines lines = {
      "project    " + snapshot.project + (question.job.empty() ? "" : ", job " + question.job),
      fmt::format("sandboxes  {:.0f} running, {:.0f} paused{}", figure("running"), figure("paused"),
                  Silence(snapshot.usage)),
      fmt::format("cpus       {} {:.2f} used of {:g} asked",
                  Gauge(figure("cpu_use"), figure("cpu_limit")), figure("cpu_use"),
                  figure("cpu_limit")),
      fmt::format("memory     {} {} used of {} asked",
                  Gauge(figure("memory"), figure("memory_limit")), FormatSize(figure("memory")),
                  FormatSize(figure("memory_limit")))};
  std::ranges::move(ActivityLines(snapshot.activity, question.job.empty() ? "" : " (all jobs)"),
                    std::back_inserter(lines));
  for (std::string& line : lines) line = Printable(line);
  return lines;
}

}  // namespace dsec::cli::top
