#pragma once

#include <vector>

#include "cli/subcommand.h"

// The subcommands, one group to a file.
namespace dsec::cli {

std::vector<Subcommand> HostCommands();  // serve, gateway, node, migrate, doctor, reset
Subcommand ImageCommand();
Subcommand ImageStarterCommand();
Subcommand ImageBuildCommand();
std::vector<Subcommand> StoreCommands();  // image prefetch, gc, check

Subcommand RunCommand();
Subcommand ExecCommand();
Subcommand ShellCommand();
Subcommand CallCommand();

Subcommand CreateCommand();
Subcommand ListCommand();
Subcommand InspectCommand();
Subcommand StopCommand();

Subcommand PauseCommand();
Subcommand ResumeCommand();
Subcommand JobCommand();
Subcommand JournalCommand();
Subcommand StatsCommand();
Subcommand TopCommand();

Subcommand ForkCommand();
Subcommand PackCommand();

Subcommand CopyCommand();

Subcommand ScreenshotCommand();
Subcommand ConsoleCommand();

Subcommand VerifyCommand();
Subcommand LeaksCommand();
Subcommand EvalCommand();

Subcommand NetworkCommand();
Subcommand EventsCommand();
Subcommand ForwardCommand();

Subcommand ProjectCommand();
Subcommand KeyCommand();
Subcommand AuditCommand();
Subcommand NodesCommand();

Subcommand CompletionCommand();
Subcommand ManualCommand(Subcommand (*root)());

}  // namespace dsec::cli
