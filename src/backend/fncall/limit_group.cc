#include "backend/fncall/limit_group.h"

#include <algorithm>

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"

namespace dsec::fncall {
namespace {

std::string TextOf(const Fd& file) { return ReadAt(file.Get(), 0, 1024).value_or(""); }

double InSeconds(std::optional<int64_t> count, double per_second) {
  return static_cast<double>(count.value_or(0)) / per_second;
}

}  // namespace

Result<std::unique_ptr<LimitGroup>> LimitGroup::Make(const jail::Cgroups& cgroups, std::string name,
                                                     uid_t root) {
  std::unique_ptr<LimitGroup> group(new LimitGroup(cgroups, std::move(name)));
  DSEC_TRY(cgroups.Make(group->name_));
  DSEC_TRY(cgroups.Divide(group->name_, root));
  DSEC_LET(group->handles_, cgroups.OpenHandles(group->name_));
  jail::Cgroups::Handles& handles = group->handles_;
  group->oom_ = {std::move(handles.oom_kills), std::move(handles.limit_hits),
                 std::move(handles.outer_hits)};
  const int work = handles.commands.Get();
  DSEC_TRY(Sys(fchownat(work, "cgroup.procs", root, root, 0), "delegate", group->name_));
  DSEC_LET(group->cpu_, OpenAt(work, "cpu.stat", O_RDONLY));
  group->pressure_.Reset(openat(work, "cpu.pressure", O_RDONLY | O_CLOEXEC));
  const jail::CgroupPaths& paths = group->paths_;
  const std::string memory =
      paths.Hybrid() ? paths.memory + "/memory.usage_in_bytes" : "memory.current";
  DSEC_LET(group->memory_, OpenAt(work, memory, O_RDONLY));
  return group;
}

LimitGroup::~LimitGroup() { log::IfFailed("remove a call's cgroup", cgroups_.Remove(name_)); }

Result<> LimitGroup::Limit(const jail::Resources& resources) {
  if (resources.memory == memory_limit_) return {};
  // On v1 the limit on memory may not pass the one on memory and swap, if the host has that.
  if (paths_.Hybrid()) {
    std::ignore = WriteFile(AT_FDCWD, paths_.memory + "/memory.memsw.limit_in_bytes", "-1");
  }
  memory_limit_ = 0;
  DSEC_TRY(cgroups_.Limit(name_, resources));
  memory_limit_ = resources.memory;
  return {};
}

std::vector<int> LimitGroup::Entrances() const {
  std::vector<int> fds = {handles_.commands.Get()};
  for (const Fd& tasks : handles_.legacy_tasks) fds.push_back(tasks.Get());
  return fds;
}

LimitGroup::Usage LimitGroup::Total() const {
  const std::string throttle = TextOf(handles_.throttle);
  const std::string pressure = TextOf(pressure_);
  const OomCounter::Kills kills = oom_.Read(SteadyTime());
  // The last figure is the time in which all that could run was waiting, throttled or not.
  const double waited = InSeconds(ParseInt(Trim(Split(pressure, '=').back())), 1e6);
  return {.cpu_time = InSeconds(NumberAfter(TextOf(cpu_), "usage_usec"), 1e6),
          .stalled = waited - InSeconds(NumberAfter(throttle, "throttled_usec"), 1e6) -
                     InSeconds(NumberAfter(throttle, "throttled_time"), 1e9),
          .oom_kills = kills.own,
          .host_kills = kills.by_host};
}

LimitGroup::Usage LimitGroup::Since(const Usage& start) const {
  const Usage now = Total();
  return {.cpu_time = now.cpu_time - start.cpu_time,
          .stalled = std::max(now.stalled - start.stalled, 0.0),
          .oom_kills = now.oom_kills - start.oom_kills,
          .host_kills = now.host_kills - start.host_kills};
}

bool LimitGroup::Clean() const {
  constexpr int64_t kLittle = 6 << 20;
  if (oom_.Unsettled(SteadyTime())) return false;
  return ParseInt(Trim(TextOf(memory_))).value_or(kLittle) < kLittle;
}

}  // namespace dsec::fncall
