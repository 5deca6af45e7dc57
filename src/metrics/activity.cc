#include "metrics/activity.h"

#include <algorithm>

#include "base/clock.h"

namespace dsec::metrics {
namespace {

int64_t Growth(int64_t earlier, int64_t later) {
  return later >= earlier ? later - earlier : later;
}

// Of another project, for the operator.
void AddPlatformFaults(Activity::History& history, const std::deque<Activity::Point>& points,
                       const std::deque<Activity::Incident>& faults) {
  constexpr auto kPlatform = static_cast<size_t>(Fault::kPlatform);
  history.faults.insert(history.faults.end(), faults.begin(), faults.end());
  if (history.points.empty()) return;
  const int64_t start = history.points.front().time;
  for (const Activity::Point& point : points) {
    if (point.time < start || point.time > history.points.back().time) continue;
    history.points.at((point.time - start) / Activity::kStep).failures.at(kPlatform) +=
        point.failures.at(kPlatform);
  }
}

}  // namespace

void Activity::AddCensus(std::function<void(Census&)> part) {
  part(last_);
  parts_.push_back(std::move(part));
}

Activity::Point& Activity::Current(const std::string& project) {
  std::deque<Point>& points = ledgers_[project].points;
  if (points.empty() || points.back().time != current_) points.push_back({.time = current_});
  return points.back();
}

// The steps that the process slept through get the same level.
void Activity::Complete(int64_t next) {
  Census census;
  for (const auto& part : parts_) part(census);
  Point& shared = Current("");
  shared.cache_hits = Growth(last_.cache_hits, census.cache_hits);
  shared.cache_misses = Growth(last_.cache_misses, census.cache_misses);
  for (current_ = std::max(current_, next - kSpan); current_ < next; current_ += kStep) {
    for (const auto& [project, level] : census.projects) Current(project).level = level;
  }
  last_ = std::move(census);
}

void Activity::Advance(double now) {
  const int64_t step = StepOf(now);
  if (step == current_) return;
  if (step > current_) Complete(step);
  current_ = step;
  first_ = std::clamp(first_, step - kSpan, step);
  for (auto& [project, ledger] : ledgers_) {
    auto& [points, faults] = ledger;
    while (!points.empty() && points.front().time < first_) points.pop_front();
    while (!points.empty() && points.back().time > step) points.pop_back();  // The clock went back.
    while (!faults.empty() && faults.back().time < now - kSpan) faults.pop_back();
  }
  std::erase_if(ledgers_, [](const auto& named) {
    return named.second.points.empty() && named.second.faults.empty();
  });
}

void Activity::NoteCreate(double now, const std::string& project, double seconds) {
  Advance(now);
  const auto bucket = std::ranges::lower_bound(kLatencyBounds, seconds) - kLatencyBounds.begin();
  ++Current(project).create_latency.at(bucket);
}

void Activity::NoteFailure(const std::string& project, Incident incident) {
  constexpr size_t kLongestMessage = 1000;
  Advance(incident.time);
  const Fault fault = Describe(incident.error.code).fault;
  // Anybody can send a request without a key.
  if (project.empty() && fault != Fault::kPlatform) return;
  ++Current(project).failures.at(static_cast<size_t>(fault));
  if (fault != Fault::kPlatform) return;
  incident.error.message = incident.error.message.substr(0, kLongestMessage);
  if (incident.node.empty()) incident.node = last_.node;
  std::deque<Incident>& faults = ledgers_[project].faults;
  faults.push_front(std::move(incident));
  if (faults.size() > kFaultsKept) faults.pop_back();
}

void Activity::AddTo(History& history, const std::string& project) const {
  const auto found = ledgers_.find(project);
  if (found == ledgers_.end()) return;
  const auto& [points, faults] = found->second;
  history.faults.insert(history.faults.end(), faults.begin(), faults.end());
  if (history.points.empty()) return;
  const int64_t start = history.points.front().time;
  for (const Point& point : points) {
    if (point.time < start || point.time >= current_) continue;
    Point& sum = history.points.at((point.time - start) / kStep);
    if (project.empty()) {
      sum.cache_hits = point.cache_hits;
      sum.cache_misses = point.cache_misses;
      std::ranges::transform(sum.failures, point.failures, sum.failures.begin(), std::plus());
    } else {
      sum = point;
    }
  }
}

Activity::History Activity::Read(double now, const std::string& project, double since,
                                 bool with_shared) {
  Advance(now);
  History history;
  for (int64_t time = first_; time < current_; time += kStep) {
    if (static_cast<double>(time) > since) history.points.push_back({.time = time});
  }
  AddTo(history, project);
  if (with_shared) AddTo(history, "");
  for (const auto& [other, ledger] : ledgers_) {
    if (with_shared && !other.empty() && other != project)
      AddPlatformFaults(history, ledger.points, ledger.faults);
  }
  std::ranges::stable_sort(history.faults, std::greater(), &Incident::time);
  history.faults.resize(std::min(history.faults.size(), kFaultsKept));
  return history;
}

Activity& OwnActivity() {
  static Activity activity(WallTime());
  return activity;
}

}  // namespace dsec::metrics
