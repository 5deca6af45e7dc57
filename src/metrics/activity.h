#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/error.h"

namespace dsec::metrics {

// In seconds.
inline constexpr auto kLatencyBounds =
    std::to_array<double>({0.001, 0.002, 0.003, 0.005, 0.0075, 0.01, 0.015, 0.025, 0.05, 0.1, 0.25,
                           0.5, 1, 2.5, 5, 10, 30, 60});

// What live sandboxes add up to at one instant.
struct Level {
  int64_t running = 0;
  int64_t paused = 0;
  int64_t memory_limit = 0;
  int64_t memory = 0;
  double cpu_use = 0;
};

// Each project's last hour in this process. Times are seconds since 1970. For the loop's thread.
class Activity {
 public:
  static constexpr int64_t kStep = 5;
  static constexpr int64_t kSpan = 3600;
  static constexpr size_t kFaultsKept = 100;

  struct Point {
    int64_t time = 0;  // When its step began.
    Level level;       // At its end.
    std::array<int64_t, kLatencyBounds.size() + 1> create_latency{};
    std::array<int64_t, 3> failures{};  // By Fault.
    int64_t cache_hits = 0;
    int64_t cache_misses = 0;
  };
  struct Incident {
    double time = 0;
    Error error;
    std::string request_id;
    std::string sandbox;
    std::string node;
  };
  struct History {
    std::vector<Point> points;     // One for each complete step, oldest first.
    std::vector<Incident> faults;  // The platform's, newest first.
  };
  struct Census {
    std::string node;
    std::map<std::string, Level> projects;
    int64_t cache_hits = 0;  // Both are running totals, which may start again.
    int64_t cache_misses = 0;
  };

  explicit Activity(double now) : first_(StepOf(now)), current_(first_) {}
  static int64_t StepOf(double time) { return static_cast<int64_t>(time) / kStep * kStep; }

  // `part` fills in what it knows: now, and at the end of each step.
  void AddCensus(std::function<void(Census&)> part);
  // Completes the steps that have ended. The others do so first too.
  void Advance(double now);

  void NoteCreate(double now, const std::string& project, double seconds);
  // `project` is empty for a request that failed before its key was read.
  void NoteFailure(const std::string& project, Incident incident);

  // `with_shared` adds the cache, and the failures of no project.
  History Read(double now, const std::string& project, double since, bool with_shared);

 private:
  struct Ledger {
    std::deque<Point> points;  // Only of the steps in which there was something.
    std::deque<Incident> faults;
  };

  Point& Current(const std::string& project);
  void Complete(int64_t next);
  void AddTo(History& history, const std::string& project) const;

  int64_t first_;
  int64_t current_;
  std::vector<std::function<void(Census&)>> parts_;
  Census last_;
  std::map<std::string, Ledger> ledgers_;  // That of no project also has the cache.
};

// This process's.
Activity& OwnActivity();

}  // namespace dsec::metrics
