#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/oom_counter.h"
#include "jail/cgroups.h"

namespace dsec::fncall {

// A cgroup with limits, which one call after another runs in: making a memory cgroup costs as much
// as a call. Blocks.
class LimitGroup {
 public:
  struct Usage {
    double cpu_time = 0;
    double stalled = 0;  // It could have run within its limit, and did not.
    int64_t oom_kills = 0;
    int64_t host_kills = 0;
  };

  // `root` is the host uid that may start processes in it.
  static Result<std::unique_ptr<LimitGroup>> Make(const jail::Cgroups& cgroups, std::string name,
                                                  uid_t root);
  // Ends what runs in it.
  ~LimitGroup();

  Result<> Limit(const jail::Resources& resources);
  // The v2 group, then any v1 `tasks` files.
  std::vector<int> Entrances() const;

  Usage Total() const;
  Usage Since(const Usage& start) const;
  // True if earlier calls have left nothing that can matter to the next: little memory charged,
  // and no hit of the limit that would explain a kill by the host.
  bool Clean() const;

 private:
  LimitGroup(const jail::Cgroups& cgroups, std::string name)
      : cgroups_(cgroups), paths_(cgroups.PathsOf(name)), name_(std::move(name)) {}

  const jail::Cgroups& cgroups_;
  const jail::CgroupPaths paths_;
  const std::string name_;
  jail::Cgroups::Handles handles_;
  mutable OomCounter oom_;
  Fd cpu_;
  Fd pressure_;  // Absent if the kernel keeps no pressure figures.
  Fd memory_;
  int64_t memory_limit_ = 0;
};

}  // namespace dsec::fncall
