#include <fmt/core.h>

#include <memory>

#include "cli/commands.h"
#include "cli/connect.h"
#include "cli/display/format.h"
#include "cli/display/messages.h"
#include "cli/each.h"

namespace dsec::cli {
namespace {

struct ProjectArguments {
  std::string name;
  Words names;
  std::optional<int64_t> sandboxes;
  std::optional<double> cpus;
  std::optional<int64_t> memory_mb;
  std::optional<double> creates_per_second;
  bool clear = false;
  bool json = false;
};

boost::json::object WithGivenLimits(boost::json::object quota, const ProjectArguments& given) {
  Put(quota, "sandboxes", given.sandboxes);
  Put(quota, "cpus", given.cpus);
  Put(quota, "memory_mb", given.memory_mb);
  Put(quota, "creates_per_second", given.creates_per_second);
  return quota;
}

std::string Figure(const Json& figures, std::string_view name) {
  if (Member(figures, name).is_null()) return "-";
  const double value = NumberOf(figures, name);
  return name == "memory_mb" ? FormatSize(value * (1 << 20)) : fmt::format("{:.10g}", value);
}

std::string ProjectTable(const boost::json::array& projects) {
  std::vector<Words> rows = {{"NAME", "SANDBOXES", "CPUS", "MEMORY", "CREATES/S"}};
  for (const Json& project : projects) {
    const Json& quota = Member(project, "quota");
    Words& row = rows.emplace_back(Words{TextOf(project, "name")});
    for (const char* name : {"sandboxes", "cpus", "memory_mb"}) {
      row.push_back(Figure(Member(project, "usage"), name) + " / " + Figure(quota, name));
    }
    row.push_back(Figure(quota, "creates_per_second"));
  }
  return FormatTable(rows);
}

Result<> PrintProject(const Json& project, bool json) {
  return Print(json ? FormatJson(project) : ProjectTable(boost::json::array(1, project)));
}

Result<> CreateProject(const ProjectArguments& given) {
  DSEC_LET(Client client, Connect());
  const boost::json::object body = {{"name", given.name}, {"quota", WithGivenLimits({}, given)}};
  DSEC_LET(const Json project, client.Call("POST", "/v1/projects", body));
  return PrintProject(project, given.json);
}

Result<> ListProjects(const ProjectArguments& given) {
  DSEC_LET(Client client, Connect());
  DSEC_LET(const Json answer, client.Call("GET", "/v1/projects"));
  const boost::json::array& projects = ListOf(answer, "projects");
  return Print(given.json ? FormatJson(projects) : ProjectTable(projects));
}

Result<> InspectProject(const ProjectArguments& given) {
  DSEC_LET(const std::string path, NamedPath("project", given.name));
  DSEC_LET(Client client, Connect());
  DSEC_LET(const Json project, client.Call("GET", path));
  return Print(FormatJson(project));
}

// The API replaces a whole quota, but changing one limit must not lift the others unasked.
Result<> ChangeQuota(const ProjectArguments& given) {
  DSEC_LET(const std::string path, NamedPath("project", given.name));
  DSEC_LET(Client client, Connect());
  DSEC_LET(const Json before, client.Call("GET", path));
  if (!given.clear && WithGivenLimits({}, given).empty()) return PrintProject(before, given.json);
  const boost::json::object* kept = given.clear ? nullptr : Member(before, "quota").if_object();
  const Json quota = WithGivenLimits(kept != nullptr ? *kept : boost::json::object(), given);
  DSEC_LET(const Json after, client.Call("PUT", path + "/quota", quota));
  return PrintProject(after, given.json);
}

Result<int> RemoveProjects(const ProjectArguments& given) {
  if (given.names.empty()) return Fail(Code::kInvalidArgument, "name at least one project");
  DSEC_LET(Client client, Connect());
  return ForEachName(given.names, [&](const std::string& name) -> Result<> {
    DSEC_LET(const std::string path, NamedPath("project", name));
    return client.Remove(path);
  });
}

}  // namespace

Subcommand ProjectCommand() {
  auto given = std::make_shared<ProjectArguments>();
  const Option name{"NAME", "", "The project's whole path, such as team/a", &given->name};
  const Option json{"--json", "", "Print JSON", &given->json};
  const Options limits = {
      {"--sandboxes", "COUNT", "Limit on live sandboxes", &given->sandboxes},
      {"--cpus", "NUMBER", "Limit on the sum of their CPU limits", &given->cpus},
      {"--memory-mb", "MIB", "Limit on the sum of their memory limits", &given->memory_mb},
      {"--creates-per-second", "NUMBER", "Limit on the rate", &given->creates_per_second}};
  const Option clear{"--clear", "", "Lift the limits that are not given", &given->clear};
  const Subcommand create{
      .name = "create",
      .summary = "Make a project, with a quota if one is given",
      .details = "Examples:\n  dsec project create team --cpus 64\n  dsec project create team/a",
      .options = Options{name} + limits + Options{json},
      .run = [given] { return StatusOf(CreateProject(*given)); }};
  const Subcommand list{.name = "ls",
                        .summary = "List your project and those beneath, with use and quota",
                        .details = "Example:\n  dsec project ls --json",
                        .options = {json},
                        .run = [given] { return StatusOf(ListProjects(*given)); }};
  const Subcommand inspect{.name = "inspect",
                           .summary = "Print a project's quota and use as JSON",
                           .details = "Example:\n  dsec project inspect team/a",
                           .options = {name, json},
                           .run = [given] { return StatusOf(InspectProject(*given)); }};
  const Subcommand quota{.name = "quota",
                         .summary = "Print or change a project's quota",
                         .details = R"(It counts the project and all beneath. Other limits stay.

Examples:
  dsec project quota team --sandboxes 1000
  dsec project quota team --clear)",
                         .options = Options{name} + limits + Options{clear, json},
                         .run = [given] { return StatusOf(ChangeQuota(*given)); }};
  const Subcommand remove{.name = "rm",
                          .summary = "Remove empty projects, and their keys",
                          .details = "Example:\n  dsec project rm team/a team",
                          .options = {{"NAME", "", "The projects", &given->names}},
                          .run = [given] { return RemoveProjects(*given); }};
  return {.name = "project",
          .summary = "Make projects and set their quotas",
          .details = "Examples:\n  dsec project create team --sandboxes 1000\n  dsec project ls",
          .children = {create, list, inspect, quota, remove}};
}

}  // namespace dsec::cli
