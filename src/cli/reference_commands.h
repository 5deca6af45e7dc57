#pragma once

#include "cli/subcommand.h"

// The subcommands that describe all the others.
namespace dsec::cli {

Subcommand CompletionCommand();
Subcommand ManualCommand(Subcommand (*root)());

}  // namespace dsec::cli
