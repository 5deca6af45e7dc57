#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/result.h"
#include "model/sandbox.h"

namespace dsec::node {

struct Need {
  int64_t memory = 0;
  double cpus = 0;
  double grows_for = 0;  // Seconds from its start.
};

// What sandboxes will come to use, learned from the latest of the same image and job, else of the
// same job, else of the same image. Nothing here touches a clock or a disk.
class Forecasts {
 public:
  struct History;
  // One sandbox's histories, the closest match first. They are kept while this is.
  using Subject = std::array<std::shared_ptr<History>, 3>;

  struct Forecast {
    Need learned;
    // Or more, while the job is too new for that to be believed. Neither passes the limits.
    int64_t cautious_memory = 0;
  };

  explicit Forecasts(double trust_after) : trust_after_(trust_after) {}

  Subject SubjectOf(const SandboxInfo& info);
  Forecast Predict(const Subject& subject, const Limits& limits) const;
  // Of its job; 0 for never.
  static double WatchedUntil(const Subject& subject);

  // What `sandbox` has needed so far; `complete` once, when it has ended or stopped growing. Until
  // then it counts only if it needs more than was forecast.
  void Observe(const Subject& subject, uint64_t sandbox, Need need, bool complete);
  // Its job has had a sandbox from `since` until `now`. Time without growth builds trust.
  static void Watch(const Subject& subject, double since, double now);

  // Names and values to store: those that have changed since the last call. The value is empty for
  // one that has made room for others.
  std::vector<std::pair<std::string, std::string>> TakeChanges();
  Result<> Restore(const std::string& name, std::string value);

 private:
  std::shared_ptr<History> Named(const std::string& name);

  double trust_after_;
  std::unordered_map<std::string, std::shared_ptr<History>> histories_;
  std::vector<std::shared_ptr<History>> changed_;
  std::vector<std::string> dropped_;
  uint64_t lookups_ = 0;
};

}  // namespace dsec::node
