#include "cli/machinery.h"

#include "backend/container/container_backend.h"
#include "backend/fncall/calls.h"
#include "backend/vm/driver.h"
#include "backend/vm/kit.h"
#include "base/files.h"
#include "base/log.h"
#include "cli/data_dir.h"
#include "cli/monitoring.h"
#include "cli/role.h"
#include "cluster/sqlite_store.h"
#include "egress/client.h"
#include "image/library.h"
#include "jail/mounts.h"
#include "loader/mounts.h"
#include "workflow/build/builder.h"
#include "workflow/calls/sandboxed_calls.h"
#include "workflow/functions/registry.h"
#include "workflow/judge/judge.h"

namespace dsec::cli {
namespace {

std::vector<std::string> BackendsHere() {
  if (!vm::CheckTools()) return {"container"};
  return {"container", "microvm", "vm"};
}

class WholeMachinery : public Machinery {
 public:
  Task<> Start(Loop& loop, Plan& plan) {
    const Settings& settings = plan.settings;
    const std::string& dir = settings.server.data_dir;
    DSEC_CO_LET(records_, OpenSqliteStore(dir + "/node.db", Durability::kProcessCrash));
    DSEC_CO_LET(shared_, store::JoinStore(settings.store, dir));
    shared_.clustered = plan.clustered;
    DSEC_CO_LET(way_out_, egress::OpenEgress(settings, plan.address, plan.host_mounts.Get()));
    DSEC_CO_LET(mounts_, OpenNodeMounts(loop, shared_, settings, std::move(plan.host_mounts)));
    DSEC_CO_LET(images_, OpenImageLibrary(loop, shared_, *mounts_, dir, settings.image));
    machines_ = vm::MakeDriver(loop, settings);
    backend_ = container::MakeBackend(loop, *mounts_, settings, *machines_);
    DSEC_CO_LET(node_,
                co_await OpenNode(loop, *backend_, *way_out_, *images_, *records_, settings));
    DSEC_CO_TRY(mounts_->Start());
    OfferCacheFigures(*mounts_);
    builder_ = MakeImageBuilder(*node_, *images_, settings);
    DSEC_CO_LET(const auto cgroups, container::CgroupsOfNode(dir, settings.node));
    lanes_ = fncall::MakeCalls(loop, *images_, *mounts_, *way_out_, cgroups.root, cgroups.max_tasks,
                               settings);
    calls_ = calls::MakeSandboxedCalls(*lanes_, *node_, *images_, *way_out_, settings);
    judge_ = std::make_unique<judge::Judge>(loop, *calls_, settings);
    functions_ =
        std::make_unique<functions::Registry>(loop, *calls_, *images_, plan.state, settings);
    reporter_ = std::make_unique<cluster::Reporter>(*node_, BackendsHere(), settings);
    co_return Ok();
  }

  NodeService& Node() override { return *node_; }
  StateStore& OwnRecords() override { return *records_; }
  const store::Store& SharedStore() const override { return shared_; }
  cluster::Reporter& GetReporter() override { return *reporter_; }

  native::Services ServicesWith(const native::Administration& administration) override {
    return {*node_, *images_, *builder_, *mounts_, *calls_, *judge_, *functions_, administration};
  }

  Task<bool> HasBelongings(Caller caller) override {
    DSEC_CO_LET(const auto images, co_await images_->List(caller));
    DSEC_CO_LET(const auto functions, co_await functions_->List(caller));
    co_return !images.empty() || !functions.empty();
  }

  Task<> Close() override {
    log::IfFailed("store forecasts", co_await node_->Close());
    log::IfFailed("end calls", co_await lanes_->Close());
    log::IfFailed("release the spare machine", co_await machines_->Close());
    log::IfFailed("release spare sandboxes", co_await backend_->Close());
    log::IfFailed("release idle layers", mounts_->Close());
    log::IfFailed("end the relay", way_out_->Close());
    co_return Ok();
  }

 private:
  std::unique_ptr<StateStore> records_;
  store::Store shared_;
  std::unique_ptr<Egress> way_out_;
  std::shared_ptr<NodeMounts> mounts_;
  std::unique_ptr<ImageService> images_;
  std::unique_ptr<container::MachineDriver> machines_;
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<NodeService> node_;
  std::unique_ptr<ImageBuilder> builder_;
  std::unique_ptr<fncall::Calls> lanes_;
  std::unique_ptr<CallService> calls_;
  std::unique_ptr<judge::Judge> judge_;
  std::unique_ptr<functions::Registry> functions_;
  std::unique_ptr<cluster::Reporter> reporter_;
};

}  // namespace

Task<std::unique_ptr<Machinery>> Machinery::Open(Loop& loop, Plan plan) {
  auto machinery = std::make_unique<WholeMachinery>();
  const Result<> started = co_await machinery->Start(loop, plan);
  // Tasks that it has begun refer to its parts, so it must not be destroyed.
  if (!started) Exit(started);
  co_return machinery;
}

Result<> RunOnThisHost(const Settings& settings, HostRole role) {
  DSEC_TRY(PrepareToServe(settings));
  DSEC_LET(const DataDir dir, ClaimDataDir(settings.server.data_dir));
  DSEC_TRY(RemoveTree(AT_FDCWD, dir.path + "/url"));
  DSEC_LET(Fd host_mounts, OpenAt(AT_FDCWD, "/proc/self/ns/mnt", O_RDONLY));
  DSEC_TRY(jail::EnterPrivateMounts());
  Settings resolved = settings;
  resolved.server.data_dir = dir.path;
  Loop loop;
  return loop.Run(role(loop, std::move(resolved), std::move(host_mounts)));
}

}  // namespace dsec::cli
