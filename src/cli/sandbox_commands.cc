#include <fmt/core.h>

#include <memory>

#include "base/clock.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/connect.h"
#include "cli/display/format.h"
#include "cli/display/messages.h"
#include "cli/display/printable.h"
#include "cli/each.h"
#include "cli/process/foreground.h"
#include "cli/sandbox_options.h"

namespace dsec::cli {
namespace {

struct LifecycleArguments {
  std::string target;  // A sandbox's id or an image.
  SandboxArguments sandbox;
  std::optional<std::string> op_id;
  Words ids;
  std::optional<std::string> job;
  Words labels;
  bool all = false;
  bool quiet = false;
  bool json = false;
};

Result<int> Create(const LifecycleArguments& given) {
  DSEC_LET(boost::json::object spec, SandboxJson(given.sandbox));
  spec["op_id"] = given.op_id.value_or(RandomHex(16));
  spec["image"] = given.target;
  DSEC_LET(Client client, Connect());
  return WithNewSandbox(client, spec, /*keep=*/true, [](const std::string& id) {
    return StatusOf(Print(Printable(id) + "\n"));
  });
}

Result<boost::json::array> Find(Client& client, const LifecycleArguments& given) {
  // To the server an empty job means every job.
  if (given.job && given.job->empty()) return Fail(Code::kInvalidArgument, "--job is empty");
  std::string path = given.all ? "/v1/sandboxes?all=true" : "/v1/sandboxes?all=false";
  if (given.job) path += "&job=" + UrlEscape(*given.job);
  for (const std::string& label : given.labels) path += "&label=" + UrlEscape(label);
  return AllPages(client, path + "&limit=2000", "sandboxes");
}

Result<> List(const LifecycleArguments& given) {
  DSEC_LET(Client client, Connect());
  DSEC_LET(const auto sandboxes, Find(client, given));
  if (given.json) return Print(FormatJson(sandboxes));
  std::string ids;
  std::vector<Words> rows = {{"ID", "IMAGE", "STATE", "AGE", "CPUS", "MEMORY", "JOB"}};
  if (given.all) rows.front().emplace_back("REASON");
  for (const Json& sandbox : sandboxes) {
    ids += Printable(TextOf(sandbox, "id")) + "\n";
    rows.push_back({TextOf(sandbox, "id"), TextOf(sandbox, "image"), TextOf(sandbox, "state"),
                    FormatAge(WallTime() - NumberOf(sandbox, "created_at")),
                    fmt::format("{:g}", NumberOf(sandbox, "cpus")),
                    FormatSize(NumberOf(sandbox, "memory_mb") * (1 << 20)),
                    TextOf(sandbox, "job")});
    const bool paused = TextOf(sandbox, "state") == "paused";
    if (given.all) rows.back().push_back(TextOf(sandbox, paused ? "paused_by" : "reason"));
  }
  return Print(given.quiet ? ids : FormatTable(rows));
}

Result<> Inspect(const LifecycleArguments& given) {
  DSEC_LET(Client client, Connect());
  DSEC_LET(const std::string path, SandboxPath(given.target));
  DSEC_LET(const Json sandbox, client.Call("GET", path));
  return Print(FormatJson(sandbox));
}

Result<int> Stop(const LifecycleArguments& given) {
  if (given.ids.empty() != given.job.has_value()) {
    return Fail(Code::kInvalidArgument, "give either the ids of sandboxes or --job");
  }
  DSEC_LET(Client client, Connect());
  Words ids = given.ids;
  if (given.job) {
    DSEC_LET(const auto sandboxes, Find(client, given));
    for (const Json& sandbox : sandboxes) ids.push_back(TextOf(sandbox, "id"));
    if (ids.empty()) Tell("the job '" + *given.job + "' has no live sandbox");
  }
  return ForEachName(ids, [&](const std::string& id) -> Result<> {
    DSEC_LET(const std::string path, SandboxPath(id));
    DSEC_TRY(client.Call("DELETE", path));
    return {};
  });
}

}  // namespace

Subcommand CreateCommand() {
  auto given = std::make_shared<LifecycleArguments>();
  const Options own = {
      {"IMAGE", "", "What the sandbox starts from", &given->target},
      {"--op-id", "TEXT", "Repeating it returns the first sandbox", &given->op_id}};
  return {.name = "create",
          .summary = "Create a sandbox and print its id",
          .details = R"(Limits that are left out take the server's defaults.

Examples:
  id=$(dsec create --cpus 2 --memory-mb 4096 --job run-42 base)
  TOKEN=... dsec create --secret TOKEN base
  dsec create --start 'python3 -m http.server' --ready 'curl -s localhost:8000' base)",
          .options = own + SandboxOptions(given->sandbox),
          .run = [given] { return Create(*given); }};
}

Subcommand ListCommand() {
  auto given = std::make_shared<LifecycleArguments>();
  return {.name = "ls",
          .summary = "List sandboxes, oldest first",
          .details = "Examples:\n  dsec ls --all\n  dsec ls --job run-42 --label task=17 --json",
          .options = {{"-a,--all", "", "Include those that ended recently", &given->all},
                      {"--job", "NAME", "Only this job's", &given->job},
                      {"--label", "KEY=VALUE", "Only those with this label", &given->labels},
                      {"-q,--quiet", "", "Print only the ids", &given->quiet},
                      {"--json", "", "Print JSON", &given->json}},
          .run = [given] { return StatusOf(List(*given)); }};
}

Subcommand InspectCommand() {
  auto given = std::make_shared<LifecycleArguments>();
  return {.name = "inspect",
          .summary = "Print a sandbox's state and settings as JSON",
          .details = "Example:\n  dsec inspect \"$id\"",
          .options = {{"ID", "", "The sandbox", &given->target},
                      {"--json", "", "Print JSON", &given->json}},
          .run = [given] { return StatusOf(Inspect(*given)); }};
}

Subcommand StopCommand() {
  auto given = std::make_shared<LifecycleArguments>();
  return {.name = "stop",
          .summary = "Stop sandboxes and discard their files",
          .details = "Examples:\n  dsec stop \"$id\"\n  dsec stop --job run-42",
          .options = {{"ID", "", "The sandboxes", &given->ids},
                      {"--job", "NAME", "Stop all of this job's instead", &given->job}},
          .run = [given] { return Stop(*given); }};
}

}  // namespace dsec::cli
