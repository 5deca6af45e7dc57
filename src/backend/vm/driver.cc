#include "backend/vm/driver.h"

#include <thread>
#include <unordered_map>

#include "backend/container/change_tar.h"
#include "backend/container/denials.h"
#include "backend/container/sites.h"
#include "backend/vm/assembly.h"
#include "backend/vm/spare.h"
#include "base/log.h"
#include "base/loop.h"
#include "wire/protocol.h"

namespace dsec::vm {
namespace {

class MachineTar : public ByteSource {
 public:
  MachineTar(Workers& workers, std::function<Result<container::Overlay>()> find, StringMap secrets)
      : workers_(workers), find_(std::move(find)), secrets_(std::move(secrets)) {}

  Task<std::string> Read() override {
    const auto read = [this]() -> Result<std::string> {
      if (!tar_) {
        DSEC_LET(container::Overlay overlay, find_());
        tar_ = std::make_unique<container::ChangeTar>(std::move(overlay), secrets_);
      }
      return tar_->Read();
    };
    co_return co_await workers_.Run(read);
  }

 private:
  Workers& workers_;
  std::function<Result<container::Overlay>()> find_;
  StringMap secrets_;
  std::unique_ptr<container::ChangeTar> tar_;
};

class MachineSnapshot : public Snapshot {
 public:
  MachineSnapshot(Workers& workers, const jail::DiskPool& pool, std::shared_ptr<Still> still,
                  MountedLayers layers)
      : workers_(workers), pool_(pool), still_(std::move(still)), layers_(std::move(layers)) {}
  MachineSnapshot(const MachineSnapshot&) = delete;
  MachineSnapshot& operator=(const MachineSnapshot&) = delete;
  // Removing its disks blocks.
  ~MachineSnapshot() override {
    workers_.Post([still = std::move(still_)]() mutable { still.reset(); });
  }

  const std::shared_ptr<Still>& GetStill() const { return still_; }

  std::unique_ptr<ByteSource> Pack(const StringMap& laid_over, StringMap secrets) const override {
    const auto find = [this, laid_over]() -> Result<container::Overlay> {
      DSEC_LET(const std::string files, still_->Export());
      return container::OverlayToPack(pool_.PathOfDisk(files) + "/upper", layers_, laid_over);
    };
    return std::make_unique<MachineTar>(workers_, find, std::move(secrets));
  }

 private:
  Workers& workers_;
  const jail::DiskPool& pool_;
  std::shared_ptr<Still> still_;
  MountedLayers layers_;
};

class Driver : public container::MachineDriver {
 public:
  Driver(Loop& loop, Settings settings) : loop_(loop), settings_(std::move(settings)) {}

  void Open(container::Cells& cells) override {
    foundry_ = std::make_unique<Foundry>(cells, settings_);
  }

  Task<> Close() override {
    if (pools_) co_await pools_->spare.Close();
    co_return Ok();
  }

  Task<std::string> Start(Backend::Plan plan, MountedLayers layers, MountedLayers source) override {
    Spare& spare = Threads().spare;
    const std::shared_ptr<void> hold = spare.HoldOff();
    std::string cell = co_await spare.Take(plan, layers, Threads().starters);
    if (cell.empty()) {
      DSEC_CO_LET(cell, co_await Assemble(plan, layers, source));
    }
    spare.Note(plan, layers);
    co_return cell;
  }

  Task<std::shared_ptr<const Snapshot>> TakeSnapshot(std::string cell, MountedLayers layers,
                                                     bool memory) override {
    const auto take = [&] { return Still::Take(*foundry_, cell, memory); };
    DSEC_CO_LET(std::shared_ptr<Still> still, co_await Threads().copiers.Run(take));
    co_return std::make_shared<MachineSnapshot>(Threads().copiers, foundry_->AllCells().Pool(),
                                                std::move(still), std::move(layers));
  }

  Result<> Hibernate(const std::string& cell) override {
    DSEC_TRY(AskMonitor(foundry_->AllCells(), cell, Message(wire::Kind::kHibernate)));
    return {};
  }

  SecurityEvents Denials(const std::string& cell) override {
    const auto [memory, tasks, disk] = ReadHits(foundry_->AllCells(), cell);
    SecurityEvents events = container::LimitEvents({memory, tasks});
    events.push_back({"limit_hit", "disk_mb", "the disk was full", disk});
    return events;
  }

  Accelerator AcceleratorOf(const std::string& cell) override {
    const std::string folder = foundry_->AllCells().Pool().PathOfDisk(cell);
    return ReadProfile(folder + "/" + Profile::kFile).value_or(Profile()).accelerator;
  }

 private:
  struct Pools {
    Pools(Loop& loop, Foundry& foundry) : spare(loop, foundry, founder) {}
    static int Many() {
      return std::clamp(2 * static_cast<int>(std::thread::hardware_concurrency()), 8, 64);
    }
    Workers starters{Many()};
    Workers copiers{Many()};  // Apart, since reading a large disk takes long.
    Workers founder{1};
    Spare spare;  // On the founder's thread, so that it finds the template that is being made.
  };

  Pools& Threads() {
    if (!pools_) pools_ = std::make_unique<Pools>(loop_, *foundry_);
    return *pools_;
  }

  Task<std::string> Assemble(const Backend::Plan& plan, const MountedLayers& layers,
                             const MountedLayers& source) {
    const auto* origin = dynamic_cast<const MachineSnapshot*>(plan.origin.get());
    std::shared_ptr<Assembly> assembly;
    const auto start = [&]() -> Result<std::string> {
      DSEC_LET(Assembly planned, Assembly::Plan(*foundry_, plan, layers, source,
                                                origin != nullptr ? origin->GetStill() : nullptr));
      const auto started = std::make_shared<Assembly>(std::move(planned));
      Result<std::string> cell = started->Start();
      if (cell && !started->WantedTemplate().empty()) assembly = started;
      return cell;
    };
    Workers& workers = plan.carry ? Threads().copiers : Threads().starters;
    DSEC_CO_LET(std::string cell, co_await workers.Run(start));
    if (assembly) CountUse(assembly);
    co_return cell;
  }

  // Most images are used too few times for a template of their own to pay.
  void CountUse(const std::shared_ptr<Assembly>& assembly) {
    constexpr int kUsesThatPay = 3;
    constexpr size_t kMostCounted = 10'000;
    if (uses_.size() > kMostCounted) uses_.clear();
    if (++uses_[assembly->WantedTemplate()] % kUsesThatPay != 0) return;
    Threads().founder.Post(
        [assembly] { log::IfFailed("make a template", assembly->MakeTemplate()); });
  }

  Loop& loop_;
  const Settings settings_;
  std::unique_ptr<Foundry> foundry_;
  std::unordered_map<std::string, int> uses_;
  std::unique_ptr<Pools> pools_;
};

}  // namespace

std::unique_ptr<container::MachineDriver> MakeDriver(Loop& loop, Settings settings) {
  return std::make_unique<Driver>(loop, std::move(settings));
}

}  // namespace dsec::vm
