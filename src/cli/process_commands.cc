#include <unistd.h>

#include <memory>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/connect.h"
#include "cli/process/foreground.h"
#include "cli/sandbox_options.h"

namespace dsec::cli {
namespace {

using boost::json::object;

struct ProcessArguments {
  std::string target;  // A sandbox's id or an image.
  SandboxArguments sandbox;
  std::optional<double> timeout;
  Words program;
};

constexpr const char* kStatusHelp =
    R"(The command runs without a shell. Piped standard input is forwarded.
Exits with the command's status, 128 + N after signal N, 124 after a timeout,
137 if it ran out of memory, or 125 if dsec itself failed.

)";

Option TimeoutOption(ProcessArguments& given) {
  return {"--timeout", "SECONDS", "Kill the command after this long", &given.timeout};
}

Result<object> AddProgram(object command, const ProcessArguments& given) {
  if (given.program.empty()) {
    return Fail(Code::kInvalidArgument, "give a command after --, or use 'dsec shell'");
  }
  command["command"] = boost::json::array(given.program.begin(), given.program.end());
  if (given.timeout) command["timeout"] = *given.timeout;
  return command;
}

Result<int> RunInNewSandbox(Client& client, const ProcessArguments& given, const object& command,
                            bool interactive) {
  DSEC_LET(object spec, SandboxJson(given.sandbox));
  spec["op_id"] = RandomHex(16);
  spec["image"] = given.target;
  return WithNewSandbox(client, spec, /*keep=*/false, [&](const std::string& id) -> Result<int> {
    DSEC_LET(const std::string path, SandboxPath(id));
    return RunInForeground(client, path, command, interactive);
  });
}

Result<int> Run(const ProcessArguments& given) {
  DSEC_LET(const object command, AddProgram({}, given));
  DSEC_LET(Client client, Connect());
  return RunInNewSandbox(client, given, command, /*interactive=*/false);
}

Result<int> Exec(const ProcessArguments& given) {
  DSEC_LET(const object context, ContextJson(given.sandbox.context));
  DSEC_LET(const object command, AddProgram(context, given));
  DSEC_LET(const std::string path, SandboxPath(given.target));
  DSEC_LET(Client client, Connect());
  return RunInForeground(client, path, command, /*interactive=*/false);
}

Result<int> Shell(ProcessArguments given) {
  // The image may not describe the user's own terminal, but nearly all emulate this one.
  Words& env = given.sandbox.context.env;
  if (isatty(STDIN_FILENO) == 1) env.insert(env.begin(), "TERM=xterm-256color");
  DSEC_LET(const object context, ContextJson(given.sandbox.context));
  object command = context;
  // A script runs under bash if the image has it, and then BASH is set.
  command["command"] = R"(exec "${BASH:-sh}")";
  if (!given.program.empty()) {
    DSEC_LET(command, AddProgram(context, given));
  }

  DSEC_LET(const std::string path, SandboxPath(given.target));
  DSEC_LET(Client client, Connect());
  const Result<Json> sandbox = client.Call("GET", path);
  if (sandbox) {
    DSEC_LET(const object spec, SandboxJson(given.sandbox));
    if (spec.size() == context.size()) {
      return RunInForeground(client, path, command, /*interactive=*/true);
    }
    return Fail(Code::kInvalidArgument,
                given.target + " exists already, so only --env, --cwd and --user apply");
  }
  if (sandbox.error().code != Code::kNotFound) return Fail(sandbox.error());
  Result<int> status = RunInNewSandbox(client, given, command, /*interactive=*/true);
  const bool no_image = !status && status.error().code == Code::kNotFound &&
                        status.error().message.find(given.target) != std::string::npos;
  if (!no_image) return status;
  return Fail("no sandbox has the id '" + given.target + "'; as an image", status.error());
}

}  // namespace

Subcommand RunCommand() {
  auto given = std::make_shared<ProcessArguments>();
  const Options own = {{"IMAGE", "", "What the sandbox starts from", &given->target},
                       TimeoutOption(*given)};
  return {.name = "run",
          .summary = "Run a command in a new sandbox, then stop the sandbox",
          .details = std::string(kStatusHelp) + R"(Examples:
  dsec run base -- python3 -c 'print(6 * 7)'
  dsec run --layer repo:v3 --cwd /app --timeout 600 base -- pytest -q
  dsec run base -- sh -c 'sort | uniq -c' < words.txt)",
          .options = own + SandboxOptions(given->sandbox),
          .program = &given->program,
          .run = [given] { return Run(*given); }};
}

Subcommand ExecCommand() {
  auto given = std::make_shared<ProcessArguments>();
  const Options own = {{"ID", "", "The sandbox", &given->target}, TimeoutOption(*given)};
  return {.name = "exec",
          .summary = "Run a command in an existing sandbox",
          .details = std::string(kStatusHelp) + R"(Examples:
  dsec exec "$id" -- ls -l /app
  dsec exec --cwd /app "$id" -- git apply < fix.patch)",
          .options = own + ContextOptions(given->sandbox.context),
          .program = &given->program,
          .run = [given] { return Exec(*given); }};
}

Subcommand ShellCommand() {
  auto given = std::make_shared<ProcessArguments>();
  const Options own = {
      {"ID_OR_IMAGE", "", "A sandbox, or an image for a throw-away sandbox", &given->target}};
  return {.name = "shell",
          .summary = "Open an interactive shell in a sandbox",
          .details = R"(Runs bash, or sh if the image has no bash, or else COMMAND, on a terminal.
With an existing sandbox only --env, --cwd and --user apply.

Examples:
  dsec shell "$id"
  dsec shell --memory-mb 4096 base
  dsec shell base -- python3)",
          .options = own + SandboxOptions(given->sandbox),
          .program = &given->program,
          .run = [given] { return Shell(*given); }};
}

}  // namespace dsec::cli
