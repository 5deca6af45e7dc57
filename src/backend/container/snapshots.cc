#include "backend/container/snapshots.h"

#include "backend/container/change_tar.h"
#include "backend/container/sites.h"
#include "base/log.h"
#include "base/text.h"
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
      : cells_(cells), workers_(workers), layers_(std::move(layers)) {}
  DiskSnapshot(const DiskSnapshot&) = delete;
  DiskSnapshot& operator=(const DiskSnapshot&) = delete;
  ~DiskSnapshot() override {
    workers_.Post([&cells = cells_, name = name_, layers = std::move(layers_)] {
      log::IfFailed("remove a snapshot", cells.Remove(name));
    });
  }

  Result<> Fill(const std::string& cell) {
    DSEC_LET(path_, cells_.Pool().Copy(cell, name_));
    return {};
  }

  const std::string& Name() const { return name_; }

  std::unique_ptr<ByteSource> Pack(const StringMap& laid_over, StringMap secrets) const override {
    Overlay overlay = OverlayToPack(path_ + "/upper", layers_, laid_over);
    return std::make_unique<TarSource>(workers_, std::move(overlay), std::move(secrets));
  }

 private:
  Cells& cells_;
  Workers& workers_;
  MountedLayers layers_;
  const std::string name_ = "snapshot-" + RandomHex(6);
  std::string path_;
};

}  // namespace

Task<std::shared_ptr<const Snapshot>> Snapshots::Take(Cells& cells, std::string cell,
                                                      MountedLayers layers) {
  const auto snapshot = std::make_shared<DiskSnapshot>(cells, readers_, std::move(layers));
  const auto fill = [&] { return snapshot->Fill(cell); };
  DSEC_CO_TRY(co_await takers_.Run(fill));
  co_return snapshot;
}

std::string DiskOf(const Snapshot* snapshot) {
  return snapshot == nullptr ? "" : dynamic_cast<const DiskSnapshot&>(*snapshot).Name();
}

}  // namespace dsec::container
