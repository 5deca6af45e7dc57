#include "base/subprocess.h"
#include "cli/commands.h"
#include "cli/completion.h"
#include "cli/display/messages.h"
#include "cli/parser.h"
#include "egress/relay.h"
#include "loader/layer_service.h"

namespace dsec::cli {
namespace {

Subcommand Root() {
  Subcommand root{
      .name = "dsec",
      .summary = "Isolated, stateful sandboxes for training and evaluating agents.",
      .details = R"(Clients read DSEC_URL (default http://127.0.0.1:7437; several go with commas),
DSEC_API_KEY, and for TLS DSEC_CA_FILE. Without the first two, root uses this machine's server.
'dsec SUBCOMMAND --help' describes each subcommand.

Examples:
  sudo systemctl start dsec
  sudo dsec image starter
  export DSEC_API_KEY=$(sudo cat /var/lib/dsec/admin.key)
  dsec run base -- python3 -c 'print(6 * 7)')"};
  root.children = HostCommands();
  root.children.insert(
      root.children.end(),
      {ImageCommand(),      RunCommand(),       CallCommand(),   CreateCommand(),  ExecCommand(),
       ShellCommand(),      CopyCommand(),      ListCommand(),   InspectCommand(), JournalCommand(),
       StatsCommand(),      PauseCommand(),     ResumeCommand(), ForkCommand(),    PackCommand(),
       NetworkCommand(),    ForwardCommand(),   EventsCommand(), VerifyCommand(),  LeaksCommand(),
       ScreenshotCommand(), ConsoleCommand(),   StopCommand(),   JobCommand(),     EvalCommand(),
       ProjectCommand(),    KeyCommand(),       AuditCommand(),  NodesCommand(),   TopCommand(),
       CompletionCommand(), ManualCommand(Root)});
  return root;
}

}  // namespace
}  // namespace dsec::cli

int main(int argc, char** argv) {
  dsec::FillClosedStreams();
  const std::string_view role = argc == 3 ? argv[1] : "";
  if (role == dsec::loader::kDataProcess.command) {
    dsec::loader::kDataProcess.Run(argv[2], dsec::loader::LayerService(argv[2]));
  }
  if (role == dsec::egress::kRelay.command)
    dsec::egress::kRelay.Run(argv[2], dsec::egress::StartRelay);
  if (argc > 1 && argv[1] == dsec::cli::kCompleteCommand) {
    return dsec::cli::Print(Complete(dsec::cli::Root(), {argv + 2, argv + argc})) ? 0 : 1;
  }
  return dsec::cli::Dispatch(dsec::cli::Root(), {argv + 1, argv + argc});
}
