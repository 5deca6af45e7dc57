#include <memory>

#include "base/clock.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/connect.h"
#include "cli/display/format.h"
#include "cli/display/messages.h"
#include "cli/display/printable.h"
#include "cli/each.h"

namespace dsec::cli {
namespace {

struct KeyArguments {
  std::string name;
  Words names;
  std::optional<std::string> project;
  std::optional<std::string> role;
  std::optional<double> expires_in;
  bool json = false;
};

// An unset shell variable must not give away a key to the caller's own project.
Result<std::string> ProjectQuery(const KeyArguments& given) {
  if (!given.project) return std::string();
  if (given.project->empty()) return Fail(Code::kInvalidArgument, "--project is empty");
  return "?project=" + UrlEscape(*given.project);
}

Result<> CreateKey(const KeyArguments& given) {
  DSEC_TRY(ProjectQuery(given));
  boost::json::object body = {{"name", given.name}, {"op_id", RandomHex(16)}};
  Put(body, "project", given.project);
  Put(body, "role", given.role);
  Put(body, "expires_in", given.expires_in);
  DSEC_LET(Client client, Connect());
  DSEC_LET(const Json key, client.Call("POST", "/v1/keys", body));
  return Print(given.json ? FormatJson(key) : Printable(TextOf(key, "key")) + "\n");
}

std::string DescribeExpiry(const Json& key) {
  if (Member(key, "expires_at").is_null()) return "never";
  const double left = NumberOf(key, "expires_at") - WallTime();
  return left > 0 ? "in " + FormatAge(left) : "expired";
}

Result<> ListKeys(const KeyArguments& given) {
  DSEC_LET(const std::string query, ProjectQuery(given));
  DSEC_LET(Client client, Connect());
  DSEC_LET(const Json answer, client.Call("GET", "/v1/keys" + query));
  const boost::json::array& keys = ListOf(answer, "keys");
  if (given.json) return Print(FormatJson(keys));
  std::vector<Words> rows = {{"NAME", "PROJECT", "ROLE", "AGE", "EXPIRES"}};
  for (const Json& key : keys) {
    rows.push_back({TextOf(key, "name"), TextOf(key, "project"), TextOf(key, "role"),
                    FormatAge(WallTime() - NumberOf(key, "created_at")), DescribeExpiry(key)});
  }
  return Print(FormatTable(rows));
}

Result<int> RevokeKeys(const KeyArguments& given) {
  if (given.names.empty()) return Fail(Code::kInvalidArgument, "name at least one key");
  DSEC_LET(const std::string query, ProjectQuery(given));
  DSEC_LET(Client client, Connect());
  return ForEachName(given.names, [&](const std::string& name) -> Result<> {
    DSEC_LET(const std::string path, NamedPath("key", name));
    return client.Remove(path + query);
  });
}

}  // namespace

Subcommand KeyCommand() {
  auto given = std::make_shared<KeyArguments>();
  const Option project{"--project", "NAME", "The project; your own by default", &given->project};
  const Option json{"--json", "", "Print JSON", &given->json};
  const Subcommand create{
      .name = "create",
      .summary = "Make a key and print it, this once",
      .details = R"(It expires no later than your own key.

Example:
  key=$(dsec key create trainer --project team/a --expires-in 86400))",
      .options = {{"NAME", "", "What listings and the audit log call it", &given->name},
                  project,
                  {"--role", "ROLE", "viewer, user (the default) or admin", &given->role},
                  {"--expires-in", "SECONDS", "It ends this long from now", &given->expires_in},
                  json},
      .run = [given] { return StatusOf(CreateKey(*given)); }};
  const Subcommand list{.name = "ls",
                        .summary = "List the keys of a project and of all beneath it",
                        .details = "Example:\n  dsec key ls --project team",
                        .options = {project, json},
                        .run = [given] { return StatusOf(ListKeys(*given)); }};
  const Subcommand revoke{.name = "revoke",
                          .summary = "End keys; the sandboxes that they made live on",
                          .details = "Example:\n  dsec key revoke trainer --project team/a",
                          .options = {{"NAME", "", "The keys' names", &given->names}, project},
                          .run = [given] { return RevokeKeys(*given); }};
  return {.name = "key",
          .summary = "Make, list and revoke API keys",
          .details = "Examples:\n  dsec key create trainer --project team\n  dsec key ls",
          .children = {create, list, revoke}};
}

}  // namespace dsec::cli
