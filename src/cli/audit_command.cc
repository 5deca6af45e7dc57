#include <fmt/chrono.h>

#include <memory>

#include "cli/commands.h"
#include "cli/connect.h"
#include "cli/display/format.h"
#include "cli/display/messages.h"

namespace dsec::cli {
namespace {

struct AuditArguments {
  std::optional<int64_t> after;
  bool json = false;
};

Result<> PrintAudit(const AuditArguments& given) {
  DSEC_LET(Client client, Connect());
  const std::string after = given.after ? std::to_string(*given.after) : "";
  DSEC_LET(const auto entries, AllPages(client, "/v1/audit?limit=1000", "entries", after));
  if (given.json) return Print(FormatJson(entries));
  std::vector<Words> rows = {{"SEQ", "TIME", "ACTOR", "ACTION", "PROJECT", "TARGET", "DETAIL"}};
  for (const Json& entry : entries) {
    const auto time = static_cast<std::time_t>(NumberOf(entry, "time"));
    const std::string project = TextOf(entry, "actor_project");
    rows.push_back({fmt::format("{:.0f}", NumberOf(entry, "seq")),
                    fmt::format("{:%F %T}", fmt::localtime(time)),
                    TextOf(entry, "actor") + (project.empty() ? "" : "@" + project),
                    TextOf(entry, "action"), TextOf(entry, "project"), TextOf(entry, "target"),
                    TextOf(entry, "detail")});
  }
  return Print(FormatTable(rows));
}

}  // namespace

Subcommand AuditCommand() {
  auto given = std::make_shared<AuditArguments>();
  return {.name = "audit",
          .summary = "List who changed projects, keys and nodes, oldest first",
          .details = "Examples:\n  dsec audit\n  dsec audit --after 120 --json",
          .options = {{"--after", "SEQ", "Start after this entry", &given->after},
                      {"--json", "", "Print JSON", &given->json}},
          .run = [given] { return StatusOf(PrintAudit(*given)); }};
}

}  // namespace dsec::cli
