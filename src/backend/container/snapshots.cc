#include "backend/container/snapshots.h"

#include "backend/container/change_tar.h"
#include "backend/container/scratch_disk.h"
#include "backend/container/sites.h"
#include "model/layer_mounts.h"

namespace dsec::container {
namespace {

class TarSource : public ByteSource {
 public:
  TarSource(Workers& workers, Overlay overlay, StringMap secrets)
      : workers_(workers), tar_(std::move(overlay), std::move(secrets)) {}

  Task<std::string> Read() override {
    const auto read = [this] { return tar_.Read(); };
    co_return co_await workers_.Run(read);
  }

 private:
  Workers& workers_;
  ChangeTar tar_;
};

class DiskSnapshot : public Snapshot {
 public:
  DiskSnapshot(Cells& cells, Workers& workers, MountedLayers layers)
      : disk_(std::make_shared<ScratchDisk>(cells)),
        workers_(workers),
        layers_(std::move(layers)) {}
  DiskSnapshot(const DiskSnapshot&) = delete;
  DiskSnapshot& operator=(const DiskSnapshot&) = delete;
  ~DiskSnapshot() override {
    workers_.Post(
        [disk = std::move(disk_), layers = std::move(layers_)]() mutable { disk.reset(); });
  }

  const ScratchDisk& Disk() const { return *disk_; }

  std::unique_ptr<ByteSource> Pack(const StringMap& laid_over, StringMap secrets) const override {
    Overlay overlay = OverlayToPack(disk_->PathOf("upper"), layers_, laid_over);
    return std::make_unique<TarSource>(workers_, std::move(overlay), std::move(secrets));
  }

 private:
  std::shared_ptr<ScratchDisk> disk_;
  Workers& workers_;
  MountedLayers layers_;
};

}  // namespace

Task<std::shared_ptr<const Snapshot>> Snapshots::Take(Cells& cells, std::string cell,
                                                      MountedLayers layers) {
  const auto snapshot = std::make_shared<DiskSnapshot>(cells, readers_, std::move(layers));
  const auto fill = [&] { return snapshot->Disk().CopyFrom(cell); };
  DSEC_CO_TRY(co_await takers_.Run(fill));
  co_return snapshot;
}

std::string DiskOf(const Snapshot* snapshot) {
  return snapshot == nullptr ? "" : dynamic_cast<const DiskSnapshot&>(*snapshot).Disk().Name();
}

}  // namespace dsec::container
