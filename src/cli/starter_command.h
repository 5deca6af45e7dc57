#pragma once

#include "cli/subcommand.h"

namespace dsec::cli {

Subcommand ImageStarterCommand();

}  // namespace dsec::cli
