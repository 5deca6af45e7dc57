#pragma once

#include <string>

#include "cli/subcommand.h"

namespace dsec::cli {

// dsec(1) in roff. It has no date, so that every build of a version gives the same bytes.
std::string ManualPage(const Subcommand& root);

}  // namespace dsec::cli
