#include "jail/cgroup_files.h"

#include <fmt/format.h>

#include "base/files.h"
#include "base/text.h"

namespace dsec::jail {

Result<> Set(const std::string& group, std::string_view file, std::string_view value) {
  const std::string path = fmt::format("{}/{}", group, file);
  DSEC_LET(const Fd fd, OpenAt(AT_FDCWD, path, O_WRONLY));
  const auto written = WriteAll(fd.Get(), value);
  if (!written) return Fail(path, written.error());
  return {};
}

Result<> Set(const std::string& group, std::string_view file, int64_t value) {
  return Set(group, file, std::to_string(value));
}

Result<std::string> Get(const std::string& group, std::string_view file) {
  return ReadFile(AT_FDCWD, fmt::format("{}/{}", group, file));
}

int64_t NumberIn(const std::string& group, std::string_view file) {
  return ParseInt(Trim(Get(group, file).value_or(""))).value_or(0);
}

bool HasProcesses(const std::string& group) {
  const auto events = Get(group, "cgroup.events");
  // Running out of descriptors must not pass for a dead sandbox.
  if (!events)
    return events.error().system_error != ENOENT && events.error().system_error != ENODEV;
  return NumberAfter(*events, "populated") == 1;
}

}  // namespace dsec::jail
