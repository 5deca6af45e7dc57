#include "backend/container/gauges.h"

#include <algorithm>
#include <cstdlib>

#include "base/files.h"
#include "base/text.h"
#include "jail/cgroup_files.h"

namespace dsec::container {
namespace {

using jail::CgroupPaths;
using jail::Get;
using jail::NumberIn;

std::string WorkOf(const CgroupPaths& cell) { return cell.unified + "/work"; }

// A pressure file starts with "some avg10=PERCENT ... total=MICROSECONDS".
double FirstFigure(const std::string& group, std::string_view file, std::string_view name) {
  const std::string text = Get(group, file).value_or("");
  const size_t at = text.find(name);
  return at == std::string::npos ? 0 : std::strtod(&text[at + name.size()], nullptr);
}

int64_t ResidentIn(const std::string& group, bool legacy) {
  return NumberIn(group, legacy ? "memory.usage_in_bytes" : "memory.current");
}

Result<MemoryUsage> MemoryIn(const std::string& group, bool legacy) {
  DSEC_LET(const std::string stat, Get(group, "memory.stat"));
  const auto figure = [&](const std::string& name) {
    return NumberAfter(stat, legacy ? "total_" + name : name).value_or(0);
  };
  const int64_t shared = figure("shmem");
  return MemoryUsage{.resident = ResidentIn(group, legacy),
                     .cache = std::max<int64_t>(figure(legacy ? "cache" : "file") - shared, 0),
                     .anonymous = figure(legacy ? "rss" : "anon") + shared,
                     .swap = legacy ? figure("swap") : NumberIn(group, "memory.swap.current")};
}

}  // namespace

Result<CpuUsage> CpuOf(const CgroupPaths& cell) {
  const std::string work = WorkOf(cell);
  DSEC_LET(const std::string stat, Get(work, "cpu.stat"));
  return CpuUsage{.time = static_cast<double>(NumberAfter(stat, "usage_usec").value_or(0)) / 1e6,
                  .waited = FirstFigure(work, "cpu.pressure", "total=") / 1e6};
}

Result<MemoryUsage> MemoryOf(const CgroupPaths& cell) {
  return MemoryIn(cell.Hybrid() ? cell.memory : WorkOf(cell), cell.Hybrid());
}

int64_t ResidentOf(const CgroupPaths& cell) {
  return ResidentIn(cell.Hybrid() ? cell.memory : WorkOf(cell), cell.Hybrid());
}

int64_t TasksOf(const CgroupPaths& cell) {
  return NumberIn(cell.Hybrid() ? cell.pids : WorkOf(cell), "pids.current");
}

Pressure PressureOf(const std::string& group) {
  const auto share = [&](const char* file) { return FirstFigure(group, file, "avg10=") / 100; };
  return {share("cpu.pressure"), share("memory.pressure"), share("io.pressure")};
}

Result<NodeMemory> MemoryWithin(const CgroupPaths& root) {
  DSEC_LET(const std::string info, ReadFile(AT_FDCWD, "/proc/meminfo"));
  const auto figure = [&](const char* name) { return NumberAfter(info, name).value_or(0) << 10; };
  const int64_t physical = figure("MemTotal:");
  NodeMemory memory{physical, figure("MemAvailable:"), figure("SwapTotal:"), figure("SwapFree:")};
  const bool legacy = root.Hybrid();
  for (std::string group = legacy ? root.memory : root.unified;
       access((group + "/cgroup.procs").c_str(), F_OK) == 0; group = ParentOf(group)) {
    const int64_t limit = NumberIn(group, legacy ? "memory.limit_in_bytes" : "memory.max");
    if (limit == 0 || limit >= physical) continue;
    DSEC_LET(const MemoryUsage used, MemoryIn(group, legacy));
    memory.total = std::min(memory.total, limit);
    memory.available = std::clamp<int64_t>(limit - used.resident + used.cache, 0, memory.available);
  }
  memory.available = std::min(memory.available, memory.total);
  return memory;
}

}  // namespace dsec::container
