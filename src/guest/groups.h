#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/fd.h"

namespace dsec::guest {

class Groups;

// A command's cgroup: all its descendants, however they detach themselves.
class Group {
 public:
  // Returns 0 in the child, which is in this group and under the sandbox's limits.
  Result<pid_t> Fork();

  std::vector<pid_t> Members() const;
  bool Empty() const;
  void Signal(int signal);
  // Since the group was handed out.
  double CpuTime() const { return TotalCpuTime() - earlier_cpu_time_; }

 private:
  friend class Groups;
  Group(const Groups& owner, std::string name) : owner_(owner), name_(std::move(name)) {}

  std::string Read(const char* file) const;
  double TotalCpuTime() const;

  const Groups& owner_;
  std::string name_;
  double earlier_cpu_time_ = 0;
  bool killed_ = false;
};

class Groups {
 public:
  // `legacy_tasks` are the `tasks` files of the sandbox's v1 cgroups, on a hybrid host.
  Groups(Fd parent, std::vector<Fd> legacy_tasks)
      : parent_(std::move(parent)), legacy_tasks_(std::move(legacy_tasks)) {}

  Result<std::shared_ptr<Group>> Take();
  // Removes the groups that are empty and that nobody holds.
  void Sweep();
  void DropSpare();

  // Of all groups, also those made meanwhile. It takes hold as each process leaves the kernel.
  Result<> Freeze(bool frozen);
  bool Frozen() const;

 private:
  friend class Group;

  Fd parent_;
  std::vector<Fd> legacy_tasks_;
  std::vector<std::shared_ptr<Group>> used_;
  std::shared_ptr<Group> spare_;  // Reusing one saves a mkdir and a rmdir on every command.
  uint64_t made_ = 0;
};

}  // namespace dsec::guest
