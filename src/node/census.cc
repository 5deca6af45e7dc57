#include "node/census.h"

#include <array>

#include "base/clock.h"
#include "metrics/activity.h"
#include "metrics/catalog.h"
#include "model/verify.h"

namespace dsec::node {
namespace {

constexpr auto kBackends = std::to_array<std::string_view>({"container", "microvm", "vm"});

// Of the live sandboxes, by one member of their descriptions.
std::map<std::string, metrics::Level> LevelsBy(Host& host, std::string SandboxInfo::* member) {
  std::map<std::string, metrics::Level> levels;
  for (const Tenant& tenant : host.admission.Tenants()) {
    const std::shared_ptr<Sandbox> box = tenant.box.lock();
    if (!box || !box->counted) continue;
    metrics::Level& level = levels[box->record.info.*member];
    ++(Paused(*box) ? level.paused : level.running);
    level.memory_limit += tenant.limits.memory_mb << 20;
    level.memory += tenant.load.Memory().resident;
    if (!Paused(*box)) level.cpu_use += tenant.load.LastCpuUse();
  }
  return levels;
}

void PutSandboxes(Host& host, metrics::Sheet& sheet) {
  std::map<std::string, metrics::Level> levels = LevelsBy(host, &SandboxInfo::backend);
  for (const std::string_view backend : kBackends) {
    const metrics::Level& level = levels[std::string(backend)];
    for (const auto& [state, count] :
         {std::pair("running", level.running), {"paused", level.paused}}) {
      sheet.Put("dsec_sandboxes", "Live sandboxes.", count,
                {{"backend", backend}, {"state", state}});
    }
    sheet.Put("dsec_sandbox_memory_limit_bytes", "The memory that they asked for.",
              level.memory_limit, {{"backend", backend}});
    sheet.Put("dsec_sandbox_memory_used_bytes",
              "The memory that they hold, with their files' cache.", level.memory,
              {{"backend", backend}});
    sheet.Put("dsec_sandbox_busy_cpus", "The CPUs that they have kept busy lately.", level.cpu_use,
              {{"backend", backend}});
  }
}

void PutNode(Host& host, metrics::Sheet& sheet) {
  const auto queue = [&](std::string_view name, int64_t length) {
    sheet.Put("dsec_queue_length", "What waits for a turn.", length, {{"queue", name}});
  };
  queue("places", metrics::All().queued_for_places);
  queue("admission", host.admission.Queued());
  queue("calls", metrics::All().queued_calls);
  sheet.Put("dsec_node_max_sandboxes", "The setting node.max_sandboxes.",
            host.settings.node.max_sandboxes);
  sheet.Put("dsec_node_cpus", "The CPUs that sandboxes may use.", host.backend.Capacity().cpus);
  sheet.Put("dsec_node_exhausted", "1 while something that all sandboxes share has run out.",
            host.backend.CheckShared() ? 0 : 1);
  sheet.Put("dsec_node_memory_expected_bytes", "The growth still forecast for recent starts.",
            host.admission.Expected());
  const Result<NodeUsage> usage = host.backend.MeasureNode();
  if (!usage) return;
  const auto& [total, available, swap_total, swap_free] = usage->memory;
  sheet.Put("dsec_node_memory_bytes", "The memory that sandboxes may use.", total);
  sheet.Put("dsec_node_memory_available_bytes", "The part that is free, or is cache.", available);
  sheet.Put("dsec_node_swap_used_bytes", "Swap in use.", swap_total - swap_free);
  const auto& [cpu, memory, io] = usage->pressure;
  for (const auto& [resource, share] : {std::pair("cpu", cpu), {"memory", memory}, {"io", io}}) {
    sheet.Put("dsec_node_pressure_ratio", "The share of the last 10 s in which a sandbox waited.",
              share, {{"resource", resource}});
  }
}

void DeclareSeries() {
  metrics::Catalog& all = metrics::All();
  for (const std::string_view backend : kBackends) all.sandboxes_started.Add({backend}, 0);
  all.create_seconds.Declare({"container"});
  all.command_seconds.Declare({});
  all.command_stalled_seconds.Add({}, 0);
  all.commands.Add({"platform_fault"}, 0);
  for (const SandboxState state : {SandboxState::kStopped, SandboxState::kLost}) {
    all.sandboxes_ended.Add({NameOf(state)}, 0);
  }
  for (const Outcome outcome :
       {Outcome::kExited, Outcome::kSignaled, Outcome::kTimeout, Outcome::kOom}) {
    all.commands.Add({NameOf(outcome)}, 0);
    all.calls.Add({"fncall", NameOf(outcome)}, 0);
  }
  for (const Grading status :
       {Grading::kGraded, Grading::kMissing, Grading::kMalformed, Grading::kTimeout}) {
    all.verdicts.Add({NameOf(status)}, 0);
  }
}

Task<> CompleteSteps() {
  using metrics::Activity;
  while (true) {
    const double now = WallTime();
    metrics::OwnActivity().Advance(now);
    co_await Sleep(static_cast<double>(Activity::StepOf(now) + Activity::kStep) - now);
  }
}

}  // namespace

void OfferFigures(Host& host, std::string name) {
  DeclareSeries();
  metrics::AddSource([&host, name](metrics::Sheet& sheet) {
    sheet.Put("dsec_node_info", "The node's name, with which its sandboxes' ids begin.", 1,
              {{"node", name}});
    PutSandboxes(host, sheet);
    PutNode(host, sheet);
  });
  metrics::OwnActivity().AddCensus([&host, name](metrics::Activity::Census& census) {
    census.node = name;
    census.projects = LevelsBy(host, &SandboxInfo::project);
  });
  host.loop.Start("keep the last hour", CompleteSteps());
}

}  // namespace dsec::node
