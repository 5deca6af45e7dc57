#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "base/fd.h"
#include "jail/cgroup_paths.h"
#include "jail/view.h"

namespace dsec::jail {

inline constexpr int64_t kCpuPeriod = 100'000;  // Microseconds.
inline int64_t CpuQuota(double cpus) { return std::llround(cpus * kCpuPeriod); }

inline constexpr std::string_view kLatencySuffix = "-latency";

// A node's cgroups. In the v2 tree:
//
//     spawner/
//     CLASS/CELL/guest/     PID 1, outside the limits, so that it always answers
//     CLASS/CELL/work/      the limits
//     CLASS/CELL/work/N/    one command
//
// CLASS is latency for a cell whose name ends in kLatencySuffix, and else best_effort.
// On a hybrid host the limits are on CELL/ in each v1 tree instead, and guests share spawner/.
// Blocks; safe from any thread.
class Cgroups {
 public:
  // What the guest needs, as descriptors.
  struct Handles {
    Fd commands;  // CELL/work, as a mount of its own so that ".." leads nowhere.
    std::vector<Fd> legacy_tasks;
    // For an OomCounter. `outer_hits` is open only on a hybrid host.
    Fd oom_kills;
    Fd limit_hits;
    Fd outer_hits;
    Fd throttle;
  };

  // Makes the tree at `root` if it is missing, and moves the spawner into it.
  static Result<Cgroups> Open(const CgroupPaths& root, pid_t spawner, int64_t max_tasks);
  // Kills everything in the tree and removes it.
  static Result<> Destroy(const CgroupPaths& root);
  static bool Populated(const CgroupPaths& root, const std::string& cell);

  Result<> PlaceSpawner(pid_t pid) const;
  // Gives this process four times the weight of all sandboxes, unless systemd has that to decide.
  Result<> PutServerAhead() const;
  // What best_effort keeps of a CPU that latency wants all of.
  Result<> ShareCpus(double best_effort_share) const;
  // Of everything in the tree; 0 for none.
  Result<> LimitMemory(int64_t bytes) const;

  const CgroupPaths& Root() const { return root_; }
  CgroupPaths PathsOf(const std::string& cell) const;

  // CELL/ alone. It may hold a process, to root a cgroup namespace there, until it is divided.
  Result<Fd> Make(const std::string& cell) const;
  // Returns CELL/guest. `root` is the host uid with which the guest makes groups for commands.
  Result<Fd> Divide(const std::string& cell, uid_t root) const;
  Result<Handles> OpenHandles(const std::string& cell) const;
  Result<> Limit(const std::string& cell, const Resources& resources) const;

  bool Populated(const std::string& cell) const { return Populated(root_, cell); }
  // The directory in /proc of a process in the cell's namespaces.
  Result<Fd> OpenGuestProcess(const std::string& cell) const;
  struct LimitHits {
    int64_t memory = 0;  // Processes killed.
    int64_t tasks = 0;   // Forks refused.
  };
  LimitHits HitsOf(const std::string& cell) const;
  Result<> Kill(const std::string& cell) const;
  // Kills, and waits for the processes to end. Succeeds on a cell that is half made or gone.
  Result<> Remove(const std::string& cell) const;
  std::vector<std::string> Cells() const;

  // Fails as kNodeExhausted if all workloads together may start hardly any more tasks.
  Result<> CheckTasks() const;
  // `host`, lowered to the limits of this tree and of the cgroups around it.
  Resources Within(Resources host) const;

 private:
  Cgroups(CgroupPaths root, int64_t max_tasks) : root_(std::move(root)), max_tasks_(max_tasks) {}
  Result<> TakeControllers() const;
  const std::string& TasksRoot() const { return root_.Hybrid() ? root_.pids : root_.unified; }

  CgroupPaths root_;
  int64_t max_tasks_;
};

}  // namespace dsec::jail
