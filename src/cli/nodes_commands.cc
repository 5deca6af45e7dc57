#include <fmt/format.h>
#include <poll.h>

#include <algorithm>
#include <memory>

#include "cli/commands.h"
#include "cli/connect.h"
#include "cli/display/format.h"
#include "cli/display/messages.h"
#include "cli/each.h"

namespace dsec::cli {
namespace {

// Longer than a node's report takes to reach a gateway.
constexpr int kSettleMs = 2500;
constexpr int kPollMs = 500;

struct NodesArguments {
  Words names;
  bool wait = false;
  bool json = false;
};

Words NodeRow(const Json& node) {
  Words backends;
  for (const Json& backend : ListOf(node, "backends")) {
    if (backend.is_string()) backends.emplace_back(backend.get_string());
  }
  Words labels;
  if (const boost::json::object* all = Member(node, "labels").if_object()) {
    for (const auto& label : *all) {
      labels.push_back(std::string(label.key()) + "=" + TextOf(*all, label.key()));
    }
  }
  return {
      TextOf(node, "name"),
      TextOf(node, "address"),
      TextOf(node, "state") + (Member(node, "overflow") == Json(true) ? " (overflow)" : ""),
      fmt::format("{:.0f} / {:.0f}", NumberOf(node, "sandboxes"), NumberOf(node, "max_sandboxes")),
      fmt::format("{:.0f}%", NumberOf(node, "load") * 100),
      fmt::format("{:g}", NumberOf(node, "cpus")),
      FormatSize(NumberOf(node, "memory_mb") * (1 << 20)),
      TextOf(node, "version"),
      fmt::format("{}", fmt::join(backends, ",")),
      fmt::format("{}", fmt::join(labels, ","))};
}

Result<> ListNodes(const NodesArguments& given) {
  DSEC_LET(Client client, Connect());
  DSEC_LET(const Json answer, client.Call("GET", "/v1/nodes"));
  const boost::json::array& nodes = ListOf(answer, "nodes");
  if (given.json) return Print(FormatJson(nodes));
  std::vector<Words> rows = {{"NAME", "ADDRESS", "STATE", "SANDBOXES", "LOAD", "CPUS", "MEMORY",
                              "VERSION", "BACKENDS", "LABELS"}};
  for (const Json& node : nodes) rows.push_back(NodeRow(node));
  return Print(FormatTable(rows));
}

Result<int> ForEachNode(const Words& names,
                        const std::function<Result<>(Client&, const std::string& path)>& work) {
  if (names.empty()) return Fail(Code::kInvalidArgument, "name at least one node");
  DSEC_LET(Client client, Connect());
  return ForEachName(names, [&](const std::string& name) -> Result<> {
    DSEC_LET(const std::string path, NamedPath("node", name));
    return work(client, path);
  });
}

Result<int> SetDraining(const Words& names, bool draining) {
  return ForEachNode(names, [&](Client& client, const std::string& path) -> Result<> {
    DSEC_TRY(client.Call({.method = draining ? "PUT" : "DELETE", .path = path + "/drain"}));
    return {};
  });
}

Result<double> SandboxesOn(Client& client, const Words& names) {
  DSEC_LET(const Json answer, client.Call("GET", "/v1/nodes"));
  double count = 0;
  for (const Json& node : ListOf(answer, "nodes")) {
    const std::string name = TextOf(node, "name");
    const std::string state = TextOf(node, "state");
    if (std::ranges::find(names, name) == names.end() || state == "lost") continue;
    if (state == "ready") return Fail(Code::kConflict, "the node " + name + " no longer drains");
    count += NumberOf(node, "sandboxes");
  }
  return count;
}

Result<int> DrainNodes(const NodesArguments& given) {
  DSEC_LET(const int status, SetDraining(given.names, true));
  if (status != 0 || !given.wait) return status;
  DSEC_LET(Client client, Connect());
  poll(nullptr, 0, kSettleMs);
  for (bool told = false;; poll(nullptr, 0, kPollMs)) {
    DSEC_LET(const double left, SandboxesOn(client, given.names));
    if (left == 0) return 0;
    if (!std::exchange(told, true)) Tell(fmt::format("waiting for sandboxes to end: {:.0f}", left));
  }
}

Result<> RemoveNode(Client& client, const std::string& path) { return client.Remove(path); }

}  // namespace

Subcommand NodesCommand() {
  auto given = std::make_shared<NodesArguments>();
  const Option names{"NAME", "", "The nodes", &given->names};
  const Subcommand drain{
      .name = "drain",
      .summary = "Keep new work off nodes; their sandboxes live on",
      .details = "Example:\n  dsec nodes drain n589b09 --wait",
      .options = {names, {"--wait", "", "Return once they have no sandbox", &given->wait}},
      .run = [given] { return DrainNodes(*given); }};
  const Subcommand undrain{.name = "undrain",
                           .summary = "Let nodes take work again",
                           .details = "Example:\n  dsec nodes undrain n589b09",
                           .options = {names},
                           .run = [given] { return SetDraining(given->names, false); }};
  const Subcommand remove{.name = "rm",
                          .summary = "Forget nodes that are lost",
                          .details = "Example:\n  dsec nodes rm n589b09",
                          .options = {names},
                          .run = [given] { return ForEachNode(given->names, RemoveNode); }};
  return {.name = "nodes",
          .summary = "List the nodes, or drain them",
          .details = "Examples:\n  dsec nodes\n  dsec nodes drain n589b09 --wait",
          .options = {{"--json", "", "Print JSON", &given->json}},
          .run = [given] { return StatusOf(ListNodes(*given)); },
          .children = {drain, undrain, remove}};
}

}  // namespace dsec::cli
