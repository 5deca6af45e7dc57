#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "jail/cgroups.h"
#include "jail/spawner.h"
#include "model/egress.h"
#include "model/settings.h"

namespace dsec::fncall {

inline constexpr std::string_view kLanePrefix = "call-";  // Of their cgroups.

// What a node's lanes share. Blocks; safe from any thread.
class Site {
 public:
  // Lanes live under `top` beside the containers, so that one limit on tasks holds for all, and
  // whatever clears away the containers of an earlier server clears away its lanes.
  static Result<std::unique_ptr<Site>> Open(const jail::CgroupPaths& top, int64_t max_tasks,
                                            const Settings& settings);

  Result<jail::Identity> TakeIdentity();
  // Once nothing runs under it.
  void GiveBack(const jail::Identity& identity);

  // Ends the calls that are running.
  void KillLanes() const;

  // Fails as kNodeExhausted if the node's sandboxes have used up their tasks.
  Result<> CheckShared() const;

  Settings settings;
  std::string filter;
  jail::View view;
  std::unique_ptr<jail::Spawner> spawner;
  std::optional<jail::Cgroups> cgroups;
  Egress* egress = nullptr;

 private:
  std::mutex mutex_;
  std::vector<jail::Identity> free_;
};

}  // namespace dsec::fncall
