#pragma once

#include <cstdint>
#include <string_view>

#include "base/loop.h"
#include "metrics/registry.h"

// What is counted as it happens. catalog.cc has the names and the labels.
namespace dsec::metrics {

struct Catalog {
  Counter requests;
  Histogram request_seconds;
  Counter errors;
  Histogram create_seconds;
  Histogram create_step_seconds;
  Histogram placed_create_seconds;
  Counter sandboxes_started;
  Counter sandboxes_ended;
  Counter commands;
  Histogram command_seconds;
  Counter command_stalled_seconds;
  Counter calls;
  Counter verdicts;

  int64_t requests_in_flight = 0;
  int64_t queued_requests = 0;
  int64_t queued_for_places = 0;
  int64_t queued_calls = 0;
};

Catalog& All();

// Adds one to `count` for as long as it lives.
class Counted {
 public:
  explicit Counted(int64_t& count) : count_(++count) {}
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;
  ~Counted() { --count_; }

 private:
  int64_t& count_;
};

// Gate::Enter, counted in `waiting` meanwhile.
Task<Gate::Pass> Enter(Gate& gate, double seconds, int64_t& waiting);

// Times a create's steps, each from the end of the one before.
class CreateSteps {
 public:
  // Forks and graders share some of the steps, and are not `counted`. `backend` is a known one.
  explicit CreateSteps(std::string_view backend, bool counted = true);
  void End(std::string_view step);
  // For a step that another thread saw end, on the steady clock.
  void End(std::string_view step, double at);

 private:
  std::string backend_;
  bool counted_;
  double since_;
};

}  // namespace dsec::metrics
