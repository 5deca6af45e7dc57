#include <memory>

#include "cli/commands.h"
#include "cli/completion.h"
#include "cli/display/messages.h"
#include "cli/manual.h"

namespace dsec::cli {
namespace {

Result<> PrintScript(const std::string& shell) {
  DSEC_LET(const std::string_view script, CompletionScript(shell));
  return Print(script);
}

}  // namespace

Subcommand CompletionCommand() {
  auto shell = std::make_shared<std::string>();
  return {.name = "completion",
          .summary = "Print the script that makes a shell complete dsec's commands",
          .details = R"(Sandboxes, images, jobs, projects, keys and nodes come from the server.

Examples:
  source <(dsec completion bash)   # in ~/.bashrc
  source <(dsec completion zsh)    # in ~/.zshrc, after compinit
  dsec completion fish > ~/.config/fish/completions/dsec.fish)",
          .options = {{"SHELL", "", "bash, zsh or fish", shell.get()}},
          .run = [shell] { return StatusOf(PrintScript(*shell)); }};
}

Subcommand ManualCommand(Subcommand (*root)()) {
  return {.name = "manual",
          .summary = "Print the manual page dsec(1), in roff",
          .details = "Example:\n  dsec manual | man -l -",
          .run = [root] { return StatusOf(Print(ManualPage(root()))); }};
}

}  // namespace dsec::cli
