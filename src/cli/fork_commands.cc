#include <memory>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/connect.h"
#include "cli/display/format.h"
#include "cli/display/messages.h"
#include "cli/display/printable.h"
#include "cli/events.h"
#include "cli/grading/requests.h"
#include "cli/process/foreground.h"
#include "cli/process/signals.h"

namespace dsec::cli {
namespace {

struct ForkArguments {
  std::string id;
  std::string name;
  std::optional<int64_t> count;
  std::optional<std::string> op_id;
  bool memory = false;
  bool scrub = false;
  Words answers;
  bool json = false;
};

Result<> Fork(Client& client, const ForkArguments& given) {
  DSEC_LET(const std::string path, SandboxPath(given.id));
  const Json body = {{"op_id", given.op_id.value_or(RandomHex(16))},
                     {"count", given.count.value_or(1)},
                     {"memory", given.memory}};
  // A request that is given up may still take effect, and then nobody would stop the copies.
  client.Options().finish_requests = true;
  DSEC_LET(const Json result, PostAndFollow(client, path + "/fork", body));
  const boost::json::array& copies = ListOf(result, "sandboxes");
  std::string ids;
  for (const Json& copy : copies) ids += Printable(TextOf(copy, "id")) + "\n";
  Result<> printed = Fail(Code::kInternal, "interrupted");
  if (Interruption() == 0) printed = Print(given.json ? FormatJson(copies) : ids);
  if (printed) return {};
  for (const Json& copy : copies) Discard(client, TextOf(copy, "id"));
  return printed;
}

Result<> PackSandbox(const ForkArguments& given) {
  if (!given.scrub && !given.answers.empty()) {
    return Fail(Code::kInvalidArgument, "--answer is only for --scrub");
  }
  DSEC_LET(Client client, Connect());
  DSEC_LET(const std::string path, SandboxPath(given.id));
  const Json body = {
      {"op_id", given.op_id.value_or(RandomHex(16))}, {"name", given.name}, {"scrub", given.scrub}};
  DSEC_LET(const Json result,
           given.answers.empty()
               ? PostAndFollow(client, path + "/pack", body)
               : PostWithTar(client, path + "/pack?answers=true", body, TarOfEach(given.answers)));
  return PrintImage(Member(result, "image"), given.json);
}

}  // namespace

Subcommand ForkCommand() {
  auto given = std::make_shared<ForkArguments>();
  const auto fork = [given](Client& client) { return Fork(client, *given); };
  return {
      .name = "fork",
      .summary = "Start copies of a sandbox and print their ids",
      .details = R"(Each copy has the sandbox's settings and files, and with --memory its processes.

Example:
  for copy in $(dsec fork "$id" -n 8); do dsec exec "$copy" -- ./attempt.sh; done)",
      .options = {{"ID", "", "The sandbox", &given->id},
                  {"-n,--count", "COUNT", "How many copies; 1 by default", &given->count},
                  {"--memory", "", "Keep processes too; only for VMs", &given->memory},
                  {"--op-id", "TEXT", "Repeating it returns the first copies", &given->op_id},
                  {"--json", "", "Print JSON", &given->json}},
      .run = [fork] { return UntilInterrupted(fork); }};
}

Subcommand PackCommand() {
  auto given = std::make_shared<ForkArguments>();
  return {
      .name = "pack",
      .summary = "Make an image of a sandbox, with its changes as the top layer",
      .details = R"(The sandbox lives on. Prints the image's name and digest.

Examples:
  dsec exec "$id" -- make install
  dsec pack "$id" my-env:v1
  dsec pack --scrub --answer tests --answer solution "$id" task:17)",
      .options = {{"ID", "", "The sandbox", &given->id},
                  {"NAME", "", "NAME or NAME:TAG; the default tag is latest", &given->name},
                  {"--scrub", "", "Leave out what 'dsec leaks' finds", &given->scrub},
                  {"--answer", "PATH", "With --scrub: also copies of these files", &given->answers},
                  {"--op-id", "TEXT", "Repeating it returns the first image", &given->op_id},
                  {"--json", "", "Print JSON", &given->json}},
      .run = [given] { return StatusOf(PackSandbox(*given)); }};
}

}  // namespace dsec::cli
