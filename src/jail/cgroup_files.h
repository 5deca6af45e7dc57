#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.h"

// One control file of the cgroup at the path `group`. Blocks.
namespace dsec::jail {

Result<> Set(const std::string& group, std::string_view file, std::string_view value);
Result<> Set(const std::string& group, std::string_view file, int64_t value);
Result<std::string> Get(const std::string& group, std::string_view file);
// 0 if the file is missing or holds no number.
int64_t NumberIn(const std::string& group, std::string_view file);
// In it or beneath it, on the unified tree.
bool HasProcesses(const std::string& group);

// The kernel lacks the file, or the group is gone.
inline bool Missing(const Result<>& result) {
  return !result && result.error().system_error == ENOENT;
}

}  // namespace dsec::jail
