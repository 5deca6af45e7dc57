#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"

namespace dsec::cli {

struct DebianRootOrder {
  std::vector<std::string> packages;  // Beyond those of every starter image.
  std::optional<std::string> mirror;  // In place of this machine's apt sources.
  int cancel_fd = -1;                 // Once this is readable, the work is ended and removed.
  std::function<void(std::string_view)> on_step;  // Called ten times a second.
};

// Runs mmdebstrap, and returns a tar of Debian 12 in a file that has no name. Needs root. Blocks.
Result<Fd> MakeDebianRoot(const DebianRootOrder& order);

}  // namespace dsec::cli
