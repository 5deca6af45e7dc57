#include <fmt/core.h>

#include <memory>

#include "cli/commands.h"
#include "cli/connect.h"
#include "cli/display/format.h"
#include "cli/display/messages.h"
#include "cli/timeline.h"

namespace dsec::cli {
namespace {

struct JournalArguments {
  std::string id;
  std::optional<int64_t> after;
  bool full = false;
  bool json = false;
};

// Entries are printed as they come, since a journal can be large. A retry goes on after the last.
Result<> ShowJournal(const JournalArguments& given) {
  std::optional<int64_t> after = given.after;
  if (after.value_or(0) < 0) return Fail(Code::kInvalidArgument, "--after must be 0 or more");
  DSEC_LET(const std::string path, SandboxPath(given.id));
  DSEC_LET(Client client, Connect());
  const auto show = [&](const Json& line) -> Result<> {
    if (TextOf(line, "type") != "entry") return {};
    const Json& entry = Member(line, "entry");
    DSEC_LET(const std::string text,
             given.json ? FormatJsonLine(entry) : TimelineEntry(entry, given.full));
    after = static_cast<int64_t>(NumberOf(entry, "seq"));
    client.NoteProgress();
    return Print(text);
  };
  return client.Retry([&]() -> Result<> {
    const std::string query = after ? fmt::format("?after={}", *after) : "";
    DSEC_LET(const auto response,
             client.Open({.method = "GET", .path = path + "/journal" + query}));
    DSEC_TRY(ReadEvents(*response, show));
    return {};
  });
}

}  // namespace

Subcommand JournalCommand() {
  auto given = std::make_shared<JournalArguments>();
  return {
      .name = "journal",
      .summary = "Print a sandbox's operations and their results, in order",
      .details = R"(Times are local. It does not resume a sandbox, and also works on one that ended
recently.

Examples:
  dsec journal "$id"
  dsec journal "$id" --after 16 --full
  dsec journal "$id" --json >rollout.jsonl)",
      .options = {{"ID", "", "The sandbox", &given->id},
                  {"--after", "SEQ", "Only the entries after this one", &given->after},
                  {"--full", "", "Shorten nothing, and show written files too", &given->full},
                  {"--json", "", "Export it, as one JSON entry a line", &given->json}},
      .run = [given] { return StatusOf(ShowJournal(*given)); }};
}

}  // namespace dsec::cli
