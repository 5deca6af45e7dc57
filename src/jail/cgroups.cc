#include "jail/cgroups.h"

#include <fmt/format.h>
#include <sys/eventfd.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <thread>

#include "base/clock.h"
#include "base/files.h"
#include "base/text.h"
#include "jail/cgroup_files.h"

namespace dsec::jail {
namespace {

constexpr const char* kSpawner = "spawner";
constexpr const char* kServerLeaf = "dsec-server";
constexpr const char* kLatency = "latency";
constexpr const char* kBestEffort = "best_effort";
constexpr const char* kServerSuffix = "-server";  // Of a v1 cpu group beside the root.

CgroupPaths CellIn(const CgroupPaths& root, const std::string& cell) {
  return root.Child(cell.ends_with(kLatencySuffix) ? kLatency : kBestEffort).Child(cell);
}

Result<> HandDown(const std::string& group) {
  return Set(group, "cgroup.subtree_control", "+cpu +memory +pids");
}

std::vector<std::string> Children(const std::string& group) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(group, error), end; entry != end;
       entry.increment(error)) {
    if (entry->is_directory(error)) names.push_back(entry->path().filename());
  }
  return names;
}

// NOLINTNEXTLINE(misc-no-recursion): the tree is a few levels deep, and only we make it.
Result<> RemoveGroup(const std::string& group) {
  if (rmdir(group.c_str()) == 0 || errno == ENOENT) return {};
  for (const std::string& name : Children(group)) {
    DSEC_TRY(RemoveGroup(fmt::format("{}/{}", group, name)));
  }
  if (rmdir(group.c_str()) == 0 || errno == ENOENT) return {};
  return SystemFailure("remove the cgroup", group);
}

// Kills everything in a tree and removes it.
Result<> Demolish(const CgroupPaths& root) {
  constexpr double kPatience = 120;
  const double deadline = SteadyTime() + kPatience;
  std::chrono::microseconds pause(250);
  while (true) {
    Result<> removed;
    if (HasProcesses(root.unified)) {
      removed = Set(root.unified, "cgroup.kill", 1);
      if (removed) removed = Fail(Code::kInternal, root.unified + " still has processes");
    } else {
      // The v2 group goes last, since it is what a later clean-up looks for.
      const auto paths = root.All();
      for (auto path = paths.rbegin(); removed && path != paths.rend(); ++path) {
        removed = RemoveGroup(*path);
      }
    }
    if (removed || SteadyTime() > deadline) return removed;
    std::this_thread::sleep_for(pause);
    pause = std::min<std::chrono::microseconds>(pause * 2, std::chrono::milliseconds(50));
  }
}

// Removes a v1 group, and leaves its processes to its parent.
Result<> Dissolve(const std::string& group) {
  constexpr int kTries = 100;  // One may start a thread or a child meanwhile.
  for (int tries = 0; tries < kTries && !RemoveGroup(group); ++tries) {
    const std::string members = Get(group, "cgroup.procs").value_or("");
    for (const std::string_view pid : Split(members, '\n')) {
      if (!pid.empty()) std::ignore = Set(ParentOf(group), "cgroup.procs", pid);  // It may be gone.
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(tries));
  }
  return RemoveGroup(group);
}

// v1's failcnt would not do: it also counts each time that cached files are dropped to make room.
Result<Fd> WatchOom(const std::string& group, const Fd& oom_control) {
  DSEC_LET(Fd events, SysFd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "make an eventfd"));
  DSEC_TRY(
      Set(group, "cgroup.event_control", fmt::format("{} {}", events.Get(), oom_control.Get())));
  return events;
}

// The numbers that start `file` in a group and in its ancestors. "No limit" is not a number.
std::vector<int64_t> NumbersFrom(std::string group, const std::string& file) {
  std::vector<int64_t> numbers;
  for (; access((group + "/cgroup.procs").c_str(), F_OK) == 0; group = ParentOf(group)) {
    const std::string text = ReadFile(AT_FDCWD, fmt::format("{}/{}", group, file)).value_or("");
    if (const auto number = ParseInt(Trim(text))) numbers.push_back(*number);
  }
  return numbers;
}

// Without swap accounting, the limit holds only if there is no swap to spill into.
Result<> RequireNoSwap() {
  DSEC_LET(const std::string memory, ReadFile(AT_FDCWD, "/proc/meminfo"));
  if (NumberAfter(memory, "SwapTotal:").value_or(0) == 0) return {};
  return Fail(Code::kHostUnsupported,
              "memory_mb cannot be enforced: the host has swap but no swap accounting");
}

}  // namespace

Result<Cgroups> Cgroups::Open(const CgroupPaths& root, pid_t spawner, int64_t max_tasks) {
  Cgroups cgroups(root, max_tasks);
  for (const CgroupPaths& paths :
       {root, root.Child(kSpawner), root.Child(kLatency), root.Child(kBestEffort)}) {
    for (const std::string& path : paths.All()) DSEC_TRY(MakeDir(AT_FDCWD, path, 0755));
  }
  DSEC_TRY(cgroups.PlaceSpawner(spawner));
  if (!root.Hybrid()) DSEC_TRY(cgroups.TakeControllers());
  DSEC_TRY(Set(cgroups.TasksRoot(), "pids.max", max_tasks));
  return cgroups;
}

Result<> Cgroups::TakeControllers() const {
  const std::string parent = ParentOf(root_.unified);
  Result<> handed = HandDown(parent);
  if (!handed && handed.error().system_error == EBUSY) {
    // A v2 group that holds processes cannot hand controllers down.
    const std::string leaf = parent + "/" + kServerLeaf;
    DSEC_TRY(MakeDir(AT_FDCWD, leaf, 0755));
    DSEC_TRY(Set(leaf, "cgroup.procs", 0));
    handed = HandDown(parent);
  }
  if (handed) {
    DSEC_TRY(HandDown(root_.unified));
    DSEC_TRY(HandDown(root_.Child(kLatency).unified));
    return HandDown(root_.Child(kBestEffort).unified);
  }
  return Fail(Code::kHostUnsupported,
              handed.error().system_error == EBUSY
                  ? parent + " holds other processes; start the server in a cgroup of its own"
                  : "limits need the cpu, memory and pids controllers in " + parent);
}

Result<> Cgroups::PlaceSpawner(pid_t pid) const {
  for (const std::string& path : root_.Child(kSpawner).All())
    DSEC_TRY(Set(path, "cgroup.procs", pid));
  return {};
}

Result<> Cgroups::PutServerAhead() const {
  constexpr int64_t kTimes = 4;
  if (UnderSystemd()) return {};
  if (!root_.Hybrid()) {
    // There is none if the server is in the top cgroup, where each process weighs as much as ours.
    const Result<> set =
        Set(ParentOf(root_.unified) + "/" + kServerLeaf, "cpu.weight", kTimes * 100);
    return Missing(set) ? Ok() : set;
  }
  const std::string group = root_.cpu + kServerSuffix;
  DSEC_TRY(MakeDir(AT_FDCWD, group, 0755));
  DSEC_TRY(Set(group, "cpu.shares", kTimes * 1024));
  return Set(group, "cgroup.procs", 0);
}

// An idle group is interrupted as soon as another wakes. Its weight is fixed, and sets the other's.
Result<> Cgroups::ShareCpus(double best_effort_share) const {
  constexpr double kIdleShares = 3;
  const double shares = kIdleShares * (1 - best_effort_share) / best_effort_share;
  const std::string& top = root_.Hybrid() ? root_.cpu : root_.unified;
  DSEC_TRY(Set(top + "/" + kBestEffort, "cpu.idle", 1));
  if (!root_.Hybrid()) {
    return Set(top + "/" + kLatency, "cpu.weight",
               std::max<int64_t>(std::llround(shares / 10.24), 1));
  }
  DSEC_TRY(Set(top + "/" + kLatency, "cpu.shares", std::llround(shares)));
  // All guests share this group, and must not wait behind the workloads that they time. It may not
  // weigh much more: Linux divides the tree's weight among CPUs by load, so a command on one CPU,
  // with a guest on another, would have next to none against the host's own processes.
  constexpr double kGuestsLead = 8;
  return Set(top + "/" + kSpawner, "cpu.shares",
             std::llround(kGuestsLead * (shares + kIdleShares)));
}

Result<> Cgroups::LimitMemory(int64_t bytes) const {
  if (root_.Hybrid()) return Set(root_.memory, "memory.limit_in_bytes", bytes != 0 ? bytes : -1);
  return Set(root_.unified, "memory.max", bytes != 0 ? std::to_string(bytes) : "max");
}

CgroupPaths Cgroups::PathsOf(const std::string& cell) const { return CellIn(root_, cell); }

Result<> Cgroups::Destroy(const CgroupPaths& root) {
  if (root.Hybrid()) DSEC_TRY(Dissolve(root.cpu + kServerSuffix));
  return Demolish(root);
}

bool Cgroups::Populated(const CgroupPaths& root, const std::string& cell) {
  return HasProcesses(CellIn(root, cell).unified);
}

Result<Fd> Cgroups::Make(const std::string& cell) const {
  const CgroupPaths paths = PathsOf(cell);
  for (const std::string& path : paths.All()) DSEC_TRY(MakeDir(AT_FDCWD, path, 0755));
  return OpenDir(AT_FDCWD, paths.unified);
}

Result<Fd> Cgroups::Divide(const std::string& cell, uid_t root) const {
  const std::string group = PathsOf(cell).unified;
  DSEC_LET(const Fd dir, OpenDir(AT_FDCWD, group));
  if (!root_.Hybrid()) DSEC_TRY(HandDown(group));
  for (const char* name : {"guest", "work"}) DSEC_TRY(MakeDir(dir.Get(), name, 0755));
  // The files that hold the limits stay the host's.
  for (const char* name : {"cgroup.procs", "work", "work/cgroup.freeze"}) {
    DSEC_TRY(Sys(fchownat(dir.Get(), name, root, root, 0), "delegate", name));
  }
  return OpenDir(dir.Get(), "guest");
}

Result<Cgroups::Handles> Cgroups::OpenHandles(const std::string& cell) const {
  const CgroupPaths paths = PathsOf(cell);
  const std::string work = paths.unified + "/work";
  const auto read = [](const std::string& path) { return OpenAt(AT_FDCWD, path, O_RDONLY); };
  Handles handles;
  DSEC_LET(
      handles.commands,
      SysFd(open_tree(AT_FDCWD, work.c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC), "clone", work));
  if (!paths.Hybrid()) {
    DSEC_LET(handles.oom_kills, read(work + "/memory.events"));
    DSEC_LET(handles.limit_hits, read(work + "/memory.events"));
    DSEC_LET(handles.throttle, read(work + "/cpu.stat"));
    return handles;
  }
  for (const std::string& path : {paths.memory, paths.cpu, paths.pids}) {
    DSEC_LET(handles.legacy_tasks.emplace_back(), OpenAt(AT_FDCWD, path + "/tasks", O_WRONLY));
  }
  DSEC_LET(handles.oom_kills, read(paths.memory + "/memory.oom_control"));
  DSEC_LET(handles.limit_hits, WatchOom(paths.memory, handles.oom_kills));
  DSEC_LET(const Fd outer, read(root_.memory + "/memory.oom_control"));
  DSEC_LET(handles.outer_hits, WatchOom(root_.memory, outer));
  DSEC_LET(handles.throttle, read(paths.cpu + "/cpu.stat"));
  return handles;
}

Result<> Cgroups::Limit(const std::string& cell, const Resources& resources) const {
  const CgroupPaths paths = PathsOf(cell);
  Result<> swap;
  if (paths.Hybrid()) {
    DSEC_TRY(Set(paths.cpu, "cpu.cfs_quota_us", CpuQuota(resources.cpus)));
    DSEC_TRY(Set(paths.pids, "pids.max", resources.tasks));
    const auto set = [&](const char* file) { return Set(paths.memory, file, resources.memory); };
    if (!set("memory.limit_in_bytes")) {
      // It may not pass an earlier limit on memory and swap together.
      std::ignore = set("memory.memsw.limit_in_bytes");
      DSEC_TRY(set("memory.limit_in_bytes"));
    }
    swap = set("memory.memsw.limit_in_bytes");
  } else {
    const std::string work = paths.unified + "/work";
    DSEC_TRY(Set(work, "cpu.max", fmt::format("{} {}", CpuQuota(resources.cpus), kCpuPeriod)));
    DSEC_TRY(Set(work, "pids.max", resources.tasks));
    DSEC_TRY(Set(work, "memory.max", resources.memory));
    swap = Set(work, "memory.swap.max", 0);
  }
  return Missing(swap) ? RequireNoSwap() : swap;
}

Result<Fd> Cgroups::OpenGuestProcess(const std::string& cell) const {
  const std::string list = PathsOf(cell).unified + "/guest/cgroup.procs";
  DSEC_LET(const std::string before, ReadFile(AT_FDCWD, list));
  const std::string pid(Split(before, '\n').front());
  DSEC_LET(Fd process, OpenDir(AT_FDCWD, "/proc/" + pid));
  // If it is still listed, the id has not gone to another process.
  DSEC_LET(const std::string after, ReadFile(AT_FDCWD, list));
  if (!pid.empty() && Split(after, '\n').front() == pid) return process;
  return Fail(Code::kSandboxLost, "the sandbox's guest is gone");
}

Cgroups::LimitHits Cgroups::HitsOf(const std::string& cell) const {
  const auto count = [](const std::string& path, std::string_view key) {
    return NumberAfter(ReadFile(AT_FDCWD, path).value_or(""), key).value_or(0);
  };
  const CgroupPaths paths = PathsOf(cell);
  const std::string work = paths.unified + "/work";
  return {count(paths.Hybrid() ? paths.memory + "/memory.oom_control" : work + "/memory.events",
                "oom_kill"),
          count((paths.Hybrid() ? paths.pids : work) + "/pids.events", "max")};
}

Result<> Cgroups::Kill(const std::string& cell) const {
  const Result<> killed = Set(PathsOf(cell).unified, "cgroup.kill", 1);
  return Missing(killed) ? Ok() : killed;
}

Result<> Cgroups::Remove(const std::string& cell) const { return Demolish(PathsOf(cell)); }

std::vector<std::string> Cgroups::Cells() const {
  std::vector<std::string> names = Children(root_.Child(kBestEffort).unified);
  std::ranges::move(Children(root_.Child(kLatency).unified), std::back_inserter(names));
  return names;
}

Result<> Cgroups::CheckTasks() const {
  constexpr int64_t kLeastFree = 16;
  const auto used = ReadFile(AT_FDCWD, TasksRoot() + "/pids.current");
  if (max_tasks_ - ParseInt(Trim(used.value_or(""))).value_or(0) >= kLeastFree) return {};
  return Fail(Code::kNodeExhausted, "the node's workloads have used up node.max_tasks");
}

Resources Cgroups::Within(Resources host) const {
  const auto lower = [](int64_t& most, const std::vector<int64_t>& limits) {
    for (const int64_t limit : limits) most = std::min(most, limit);
  };
  lower(host.tasks, NumbersFrom(TasksRoot(), "pids.max"));
  lower(host.memory, root_.Hybrid() ? NumbersFrom(root_.memory, "memory.limit_in_bytes")
                                    : NumbersFrom(root_.unified, "memory.max"));
  return host;
}

}  // namespace dsec::jail
