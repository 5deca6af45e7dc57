#include <fmt/core.h>

#include <memory>

#include "cli/commands.h"
#include "cli/connect.h"
#include "cli/display/format.h"
#include "cli/display/messages.h"

namespace dsec::cli {
namespace {

struct StatsArguments {
  std::optional<std::string> id;
  std::optional<std::string> job;
  bool json = false;
};

Result<std::string> MeasuredPath(const StatsArguments& given) {
  if (given.id && given.job) return Fail(Code::kInvalidArgument, "give an id or --job, not both");
  if (given.id) return SandboxPath(*given.id);
  if (given.job) return JobPath(*given.job);
  return std::string("/v1");
}

std::string SizeAt(const Json& figures, std::string_view name) {
  return FormatSize(NumberOf(figures, name));
}

std::string ResourceTable(const Json& stats) {
  const auto ratio = [&](std::string_view name) {
    return fmt::format("{:.2f}x", NumberOf(Member(stats, "overcommit"), name));
  };
  const auto pressure = [&](std::string_view name) {
    return fmt::format("{:.1f}%", 100 * NumberOf(Member(stats, "pressure"), name));
  };
  return FormatTable(
      {{"RESOURCE", "USED", "LIMIT", "OVERCOMMIT", "PRESSURE"},
       {"cpu", fmt::format("{:.2f}", NumberOf(stats, "cpu_use")),
        fmt::format("{:g}", NumberOf(stats, "cpu_limit")), ratio("cpu"), pressure("cpu")},
       {"memory", SizeAt(stats, "memory"), SizeAt(stats, "memory_limit"), ratio("memory"),
        pressure("memory")},
       {"disk", SizeAt(stats, "disk"), SizeAt(stats, "disk_limit"), ratio("disk"),
        pressure("io")}});
}

std::string TotalsTable(const Json& stats) {
  return FormatTable(
      {{"sandboxes", fmt::format("{:.0f} running, {:.0f} paused", NumberOf(stats, "running"),
                                 NumberOf(stats, "paused"))},
       {"tasks", fmt::format("{:.0f}", NumberOf(stats, "tasks"))},
       {"cpu time", fmt::format("{:.2f}s", NumberOf(stats, "cpu_time"))},
       {"cache", SizeAt(stats, "cache")},
       {"swapped", SizeAt(stats, "swap")}});
}

std::string NodeTable(const Json& node) {
  std::string swap = "none";
  if (NumberOf(node, "swap_total") > 0) {
    swap = SizeAt(node, "swap_free") + " free of " + SizeAt(node, "swap_total");
  }
  if (NumberOf(node, "swap_stored") > 0) swap += "; zram takes " + SizeAt(node, "swap_stored");
  return FormatTable({{"node", TextOf(node, "name")},
                      {"cpus", fmt::format("{:g}", NumberOf(node, "cpus"))},
                      {"memory", SizeAt(node, "memory_available") + " available of " +
                                     SizeAt(node, "memory_total")},
                      {"expected growth", SizeAt(node, "memory_expected")},
                      {"saved by merging", SizeAt(node, "merged")},
                      {"swap", swap},
                      {"disk", SizeAt(node, "disk_total")},
                      {"queued creates", fmt::format("{:.0f}", NumberOf(node, "queued"))}});
}

Result<> ShowStats(const StatsArguments& given) {
  DSEC_LET(const std::string path, MeasuredPath(given));
  DSEC_LET(Client client, Connect());
  DSEC_LET(const Json stats,
           client.Call("GET", path + (given.id ? "/stats" : "/stats?exact=true")));
  if (given.json) return Print(FormatJson(stats));
  const Json& node = Member(stats, "node");
  return Print(ResourceTable(stats) + "\n" + TotalsTable(stats) +
               (node.is_null() ? "" : "\n" + NodeTable(node)));
}

}  // namespace

Subcommand StatsCommand() {
  auto given = std::make_shared<StatsArguments>();
  return {
      .name = "stats",
      .summary = "Print what a sandbox, a job or the node uses",
      .details = R"(Overcommit is the limits divided by what the node has. Pressure is the share of
the last 10 seconds in which something waited. It resumes no sandbox.

Examples:
  dsec stats
  dsec stats "$id"
  dsec stats --job run-42 --json)",
      .options = {{"ID", "", "The sandbox; without it, the whole node", &given->id},
                  {"--job", "NAME", "This job's sandboxes instead", &given->job},
                  {"--json", "", "Print JSON", &given->json}},
      .run = [given] { return StatusOf(ShowStats(*given)); }};
}

}  // namespace dsec::cli
