#pragma once

#include <functional>
#include <string>

#include "cli/subcommand.h"

namespace dsec::cli {

// Does `work` for each name. A failure is reported, and makes the status 1, but stops the rest only
// if they would fail alike.
int TryEachName(const Words& names, const std::function<Result<>(const std::string&)>& work);

// The same, and then prints the names that succeeded.
Result<int> ForEachName(const Words& names,
                        const std::function<Result<>(const std::string&)>& work);

}  // namespace dsec::cli
