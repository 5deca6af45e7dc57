#include "backend/fncall/site.h"

#include "base/log.h"
#include "jail/seccomp.h"

namespace dsec {
std::string_view KeeperProgram();
}  // namespace dsec

namespace dsec::fncall {

using jail::Identity;

Result<std::unique_ptr<Site>> Site::Open(const jail::CgroupPaths& top, int64_t max_tasks,
                                         const Settings& settings) {
  auto site = std::make_unique<Site>();
  site->settings = settings;
  DSEC_LET(site->filter, jail::CompileCallFilter());
  DSEC_LET(site->view, jail::View::OfHost());
  DSEC_LET(site->spawner, jail::Spawner::Start(KeeperProgram()));
  DSEC_LET(site->cgroups, jail::Cgroups::Open(top, site->spawner->Pid(), max_tasks));
  site->spawner->OnRestart(
      [&cgroups = *site->cgroups](pid_t pid) { return cgroups.PlaceSpawner(pid); });
  const int slots = Identity::Slots(settings.node.first_uid);
  for (int slot = std::max(slots - jail::kCallSlots, 0); slot < slots; ++slot) {
    site->free_.push_back(Identity::InSlot(settings.node.first_uid, slot));
  }
  return site;
}

Result<Identity> Site::TakeIdentity() {
  const std::scoped_lock lock(mutex_);
  if (free_.empty()) return Fail(Code::kOverloaded, "every range of user ids for calls is taken");
  const Identity identity = free_.back();
  free_.pop_back();
  return identity;
}

void Site::GiveBack(const Identity& identity) {
  const std::scoped_lock lock(mutex_);
  free_.push_back(identity);
}

void Site::KillLanes() const {
  for (const std::string& name : cgroups->Cells()) {
    if (name.starts_with(kLanePrefix)) log::IfFailed("end a lane", cgroups->Kill(name));
  }
}

Result<> Site::CheckShared() const { return cgroups->CheckTasks(); }

}  // namespace dsec::fncall
