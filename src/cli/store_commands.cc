#include <fmt/core.h>

#include <memory>

#include "cli/commands.h"
#include "cli/connect.h"
#include "cli/display/format.h"
#include "cli/display/messages.h"
#include "cli/each.h"
#include "cli/events.h"

namespace dsec::cli {
namespace {

struct StoreArguments {
  Words names;
  bool dry_run = false;
  bool json = false;
};

std::string Counted(double count, std::string_view noun) {
  return fmt::format("{:.0f} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string Amounts(const Json& counts) {
  return fmt::format("{} and {} ({})", Counted(NumberOf(counts, "layers"), "layer"),
                     Counted(NumberOf(counts, "chunks"), "chunk"),
                     FormatSize(NumberOf(counts, "bytes")));
}

Result<int> Prefetch(const StoreArguments& given) {
  if (given.names.empty()) return Fail(Code::kInvalidArgument, "name the images to fetch");
  DSEC_LET(Client client, Connect());
  return ForEachName(given.names, [&](const std::string& name) -> Result<> {
    DSEC_LET(const std::string path, ImagePath(name));
    DSEC_TRY(PostAndFollow(client, path + "/prefetch"));
    return {};
  });
}

Result<> CollectGarbage(const StoreArguments& given) {
  DSEC_LET(Client client, Connect());
  boost::json::object body;
  body["dry_run"] = given.dry_run;
  DSEC_LET(const Json result, PostAndFollow(client, "/v1/store/gc", body));
  const Json& collected = Member(result, "collected");
  if (given.json) return Print(FormatJson(collected));
  return Print((given.dry_run ? "would remove " : "removed ") + Amounts(collected) + "\n");
}

std::string DescribeReport(const Json& report) {
  const std::string checked =
      fmt::format("checked {}, {}", Counted(NumberOf(report, "images"), "image"), Amounts(report));
  if (ListOf(report, "damage").empty()) return checked + ": no damage\n";
  std::vector<Words> rows = {{"OBJECT", "IMAGES", "PROBLEM"}};
  for (const Json& damage : ListOf(report, "damage")) {
    std::string images;
    for (const Json& name : ListOf(damage, "images")) {
      if (name.is_string()) images.append(images.empty() ? "" : ",").append(name.get_string());
    }
    rows.push_back({TextOf(damage, "object"), images, TextOf(damage, "problem")});
  }
  return FormatTable(rows) + checked + "\n";
}

Result<int> CheckStore(const StoreArguments& given) {
  DSEC_LET(Client client, Connect());
  DSEC_LET(const Json result, PostAndFollow(client, "/v1/store/check"));
  const Json& report = Member(result, "report");
  if (!Member(report, "damage").is_array()) return Fail(Code::kInternal, "the report is malformed");
  DSEC_TRY(Print(given.json ? FormatJson(report) : DescribeReport(report)));
  double damaged = 0;
  double newer = 0;
  for (const Json& damage : ListOf(report, "damage")) {
    ++(TextOf(damage, "problem") == "newer format" ? newer : damaged);
  }
  if (damaged > 0) Tell("the store has " + Counted(damaged, "damaged object"));
  if (newer > 0) Tell("the store has " + Counted(newer, "object") + " from a newer dsec");
  return damaged + newer > 0 ? 3 : 0;
}

}  // namespace

std::vector<Subcommand> StoreCommands() {
  auto given = std::make_shared<StoreArguments>();
  const Option json{"--json", "", "Print JSON", &given->json};
  return {{.name = "prefetch",
           .summary = "Bring whole images into the node's cache, ahead of a job",
           .details = "Example:\n  dsec image prefetch base tools:v7",
           .options = {{"NAME", "", "The images to fetch", &given->names}},
           .run = [given] { return Prefetch(*given); }},
          {.name = "gc",
           .summary = "Remove from the store what no name, sandbox, import or build needs",
           .details = R"(The steps that builds have cached go too.

Examples:
  dsec image gc --dry-run
  dsec image rm tools:v6 && dsec image gc)",
           .options = {{"-n,--dry-run", "", "Only count what would go", &given->dry_run}, json},
           .run = [given] { return StatusOf(CollectGarbage(*given)); }},
          {.name = "check",
           .summary = "Read every image from the store and verify it",
           .details = R"(Exits with 3 if it finds damage, and with 1 if it cannot finish.

Example:
  dsec image check --json)",
           .options = {json},
           .run = [given] { return CheckStore(*given); }}};
}

}  // namespace dsec::cli
