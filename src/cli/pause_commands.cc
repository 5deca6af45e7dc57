#include <memory>

#include "cli/commands.h"
#include "cli/connect.h"
#include "cli/display/format.h"
#include "cli/display/messages.h"
#include "cli/each.h"

namespace dsec::cli {
namespace {

struct PauseArguments {
  Words ids;
  bool json = false;
};

std::string ReclaimTable(const boost::json::array& reports) {
  if (reports.empty()) return "";
  std::vector<Words> rows = {{"ID", "RECLAIMED", "LEFT", "SWAPPED"}};
  for (const Json& report : reports) {
    rows.push_back({TextOf(Member(report, "sandbox"), "id"),
                    FormatSize(NumberOf(report, "reclaimed")), FormatSize(NumberOf(report, "left")),
                    FormatSize(NumberOf(report, "swapped"))});
  }
  return FormatTable(rows);
}

Result<int> PauseSandboxes(const PauseArguments& given) {
  if (given.ids.empty()) return Fail(Code::kInvalidArgument, "name the sandboxes to pause");
  DSEC_LET(Client client, Connect());
  boost::json::array reports;
  const int status = TryEachName(given.ids, [&](const std::string& id) -> Result<> {
    DSEC_LET(const std::string path, SandboxPath(id));
    DSEC_LET(Json report, client.Call("POST", path + "/pause", boost::json::object()));
    const std::string remark = TextOf(report, "not_reclaimed");
    if (!remark.empty()) Tell(id + ": " + remark);
    reports.push_back(std::move(report));
    return {};
  });
  DSEC_TRY(Print(given.json ? FormatJson(reports) : ReclaimTable(reports)));
  return status;
}

Result<int> ResumeSandboxes(const PauseArguments& given) {
  if (given.ids.empty()) return Fail(Code::kInvalidArgument, "name the sandboxes to resume");
  DSEC_LET(Client client, Connect());
  return ForEachName(given.ids, [&](const std::string& id) -> Result<> {
    DSEC_LET(const std::string path, SandboxPath(id));
    DSEC_TRY(client.Call("POST", path + "/resume", boost::json::object()));
    return {};
  });
}

}  // namespace

Subcommand PauseCommand() {
  auto given = std::make_shared<PauseArguments>();
  return {.name = "pause",
          .summary = "Freeze sandboxes and reclaim their memory",
          .details = R"(Any command that uses a sandbox resumes it. Without swap the memory of its
processes stays, and a line on standard error says so.

Example:
  dsec pause "$id")",
          .options = {{"ID", "", "The sandboxes", &given->ids},
                      {"--json", "", "Print JSON", &given->json}},
          .run = [given] { return PauseSandboxes(*given); }};
}

Subcommand ResumeCommand() {
  auto given = std::make_shared<PauseArguments>();
  return {.name = "resume",
          .summary = "Let paused sandboxes run again",
          .details = "Example:\n  dsec resume \"$id\"",
          .options = {{"ID", "", "The sandboxes", &given->ids}},
          .run = [given] { return ResumeSandboxes(*given); }};
}

}  // namespace dsec::cli
