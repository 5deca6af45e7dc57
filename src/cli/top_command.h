#pragma once

#include "cli/subcommand.h"

namespace dsec::cli {

Subcommand TopCommand();

}  // namespace dsec::cli
