#include "metrics/catalog.h"

#include <array>

#include "base/clock.h"
#include "metrics/activity.h"

namespace dsec::metrics {
namespace {

constexpr auto kStepBounds = std::to_array<double>(
    {0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60});
constexpr auto kWorkBounds =
    std::to_array<double>({0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60, 600});

Catalog Make() {
  Catalog made{
      .requests = {"dsec_requests_total",
                   "Requests that have ended, by their HTTP status.",
                   {"dialect", "method", "route", "code"}},
      .request_seconds = {"dsec_request_duration_seconds",
                          "From a request's head to the end of its response.",
                          {"dialect", "method", "route"},
                          kWorkBounds},
      .errors = {"dsec_errors_total",
                 "Errors given to clients. A cluster counts each once, where it arose.",
                 {"code", "fault"}},
      .create_seconds = {"dsec_create_duration_seconds",
                         "Creates that succeeded, on their node.",
                         {"backend"},
                         kLatencyBounds},
      .create_step_seconds = {"dsec_create_step_duration_seconds",
                              "Steps of creates that were completed.",
                              {"backend", "step"},
                              kStepBounds},
      .placed_create_seconds =
          {"dsec_cluster_create_duration_seconds",
           "Creates that succeeded, with their placement and every node tried.",
           {},
           kLatencyBounds},
      .sandboxes_started = {"dsec_sandboxes_started_total",
                            "Sandboxes that were created or forked.",
                            {"backend"}},
      .sandboxes_ended = {"dsec_sandboxes_ended_total",
                          "Sandboxes that were stopped or lost.",
                          {"state"}},
      .commands = {"dsec_commands_total", "Commands whose result was collected.", {"outcome"}},
      .command_seconds = {"dsec_command_duration_seconds", "How long those ran.", {}, kWorkBounds},
      .command_stalled_seconds = {"dsec_command_stalled_seconds_total",
                                  "How long the platform kept those waiting.",
                                  {}},
      .calls = {"dsec_calls_total",
                "Runs of function calls and test cases that gave a result.",
                {"backend", "outcome"}},
      .verdicts = {"dsec_verdicts_total", "Gradings that gave a verdict.", {"status"}}};
  for (const CodeInfo& info : AllCodes()) made.errors.Add({info.name, NameOf(info.fault)}, 0);
  return made;
}

}  // namespace

Catalog& All() {
  static Catalog catalog = Make();
  return catalog;
}

Task<Gate::Pass> Enter(Gate& gate, double seconds, int64_t& waiting) {
  const Counted counted(waiting);
  co_return co_await gate.Enter(seconds);
}

CreateSteps::CreateSteps(std::string_view backend, bool counted)
    : backend_(backend), counted_(counted), since_(SteadyTime()) {}

void CreateSteps::End(std::string_view step) { End(step, SteadyTime()); }

void CreateSteps::End(std::string_view step, double at) {
  const double seconds = at - std::exchange(since_, at);
  if (counted_) All().create_step_seconds.Observe({backend_, step}, seconds);
}

}  // namespace dsec::metrics
