#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string_view>

#include "jail/plan.h"

namespace dsec::jail {

// The server's end of the spawner process. Blocks; safe from any thread.
class Spawner {
 public:
  struct Child {
    pid_t pid = 0;
    Fd pidfd;
    Fd socket;
  };
  // Puts a new spawner process where its children should inherit their v1 cgroups from.
  using Placement = std::function<Result<>(pid_t)>;

  // The spawner and all that it starts are under `filter`, unless that is empty.
  static Result<std::unique_ptr<Spawner>> Start(std::string_view program, std::string filter = "");
  ~Spawner();

  pid_t Pid() const { return pid_; }
  bool Filtered() const { return !filter_.empty(); }
  // For the processes that replace this one if it is killed.
  void OnRestart(Placement place) { place_ = std::move(place); }

  Result<Child> Spawn(const Message& request, int cgroup);

 private:
  Spawner() = default;
  Result<> Launch();
  void Stop();
  Result<Parcel> Ask(const Message& request, const std::vector<int>& fds);

  std::mutex mutex_;
  Fd program_;
  std::string filter_;
  Fd socket_;
  pid_t pid_ = 0;
  Placement place_;
};

}  // namespace dsec::jail
