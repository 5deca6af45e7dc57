#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace dsec::jail {

inline constexpr std::string_view kHostName = "sandbox";

struct Resources {
  double cpus = 0;
  int64_t memory = 0;  // Bytes, like `disk`.
  int64_t disk = 0;
  int64_t tasks = 0;
};

// By absolute path inside the sandbox.
using Files = std::map<std::string, std::string>;

// Those in /etc that name the sandbox and its name server.
Files NetworkFiles();

// What a sandbox sees of the machine: its own limits in static files, and nothing of the rest.
class View {
 public:
  static Result<View> OfHost();

  // Every entry of /proc that is not known to be harmless, so that a new kernel's new file is
  // hidden too. A directory's name ends with "/".
  const std::vector<std::string>& Hidden() const { return hidden_; }

  Files FilesFor(const Resources& resources) const;

 private:
  std::vector<std::string> hidden_;
  std::string processor_;  // One entry of /proc/cpuinfo, after its first line.
  std::string possible_cpus_;
  int64_t boot_time_ = 0;
};

}  // namespace dsec::jail
