#include "backend/vm/assembly.h"

#include <fmt/format.h>

#include "backend/container/sites.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/sha256.h"
#include "jail/tree_stream.h"
#include "machine/protocol.h"

namespace dsec::vm {
namespace {

using machine::Part;
namespace slot = machine::slot;

constexpr double kLaunchPatience = 600;

Result<Flavour> FlavourFor(const Backend::Plan& plan, const MountedLayers& layers) {
  if (layers.size() > machine::kMostLayers) {
    return Fail(Code::kLimitExceeded,
                fmt::format("a virtual machine can have at most {} layers", machine::kMostLayers));
  }
  if (layers.empty() || !container::IsDisk(*layers.front())) {
    return plan.backend == "vm" ? Flavour::kFull : Flavour::kMicro;
  }
  if (plan.backend != "vm")
    return Fail(Code::kInvalidArgument, R"(the image is a disk, which needs the backend "vm")");
  if (plan.carry) {
    return Fail(Code::kUnsupported,
                "a machine that boots from its own disk cannot be verified: the grader would run "
                "on the agent's kernel");
  }
  if (layers.size() > 1)
    return Fail(Code::kInvalidArgument, "the image is a disk, which takes no layers");
  return Flavour::kOwnSystem;
}

}  // namespace

Result<Assembly> Assembly::Plan(Foundry& foundry, Backend::Plan plan, MountedLayers layers,
                                MountedLayers source, std::shared_ptr<Still> origin) {
  Assembly assembly(foundry);
  DSEC_LET(const Flavour flavour, FlavourFor(plan, layers));
  DSEC_LET(assembly.shape_, foundry.ShapeFor(flavour, plan.limits));
  assembly.plan_ = std::move(plan);
  assembly.plan_.origin.reset();
  assembly.layers_ = std::move(layers);
  assembly.source_ = std::move(source);
  assembly.origin_ = std::move(origin);
  return assembly;
}

Message Assembly::LaunchMessage() const {
  Message launch(machine::Frame::kLaunch);
  launch.AddInt(Part::kMemory, plan_.limits.memory_mb << 20)
      .AddInt(Part::kTasks, plan_.limits.max_tasks)
      .AddSeconds(Part::kColdAfter, foundry_->GetSettings().memory.cold_after)
      .AddFlag(Part::kSeeded, plan_.carry != nullptr)
      .AddFlag(Part::kModules, shape_.flavour == Flavour::kFull);
  jail::Files files = jail::NetworkFiles();
  files.insert(plan_.files.begin(), plan_.files.end());
  for (const auto& [path, content] : files)
    launch.Add(Part::kPath, path).Add(Part::kContent, content);
  return launch;
}

std::string Assembly::Image() const {
  return Sha256Hex(fmt::format("{} {} {}", fmt::join(plan_.layers, " "), plan_.limits.disk_mb,
                               LaunchMessage().Bytes()));
}

// The copy is made on the host, as for a container, from what a fresh machine has read off the
// disk.
Result<int64_t> Assembly::Carry(Order& order) {
  const jail::DiskPool& pool = foundry_->AllCells().Pool();
  std::shared_ptr<Still> still;
  std::string files;
  if (!plan_.carry->from.empty()) {
    DSEC_LET(still, Still::Take(*foundry_, plan_.carry->from, false));
    DSEC_LET(files, still->Export());
  }
  DSEC_LET(const auto target, container::ScratchDisk::Make(foundry_->AllCells()));
  container::CarrySites sites = container::SitesFor(plan_, layers_, source_, pool, files);
  sites.target_upper = target->PathOf("upper");
  DSEC_LET(const int64_t carried, container::CarryOver(*plan_.carry, sites));
  DSEC_LET(Fd exchange, pool.MakeScratch());
  DSEC_LET(const Fd upper, OpenDir(AT_FDCWD, sites.target_upper));
  DSEC_TRY(jail::WriteTree(upper.Get(), exchange.Get()));
  constexpr off_t kBlock = 4096;
  const off_t size = ((lseek(exchange.Get(), 0, SEEK_END) / kBlock) + 1) * kBlock;
  DSEC_TRY(Sys(ftruncate(exchange.Get(), size), "size the exchange"));
  order.devices.AddDisk(slot::kExchange, std::move(exchange), false);
  return std::max<int64_t>(carried, size);
}

Result<> Assembly::GiveImage(Site& site, Order& order, const Template* prepared, int64_t carried) {
  // What is carried comes on top of the limit, so that a full disk can still be graded.
  const int64_t size =
      ((plan_.limits.disk_mb + (2 * (carried >> 20)) + (carried > 0 ? 1 : 0)) << 20);
  DSEC_LET(Fd disk, site.Create("disk"));
  if (origin_) {
    DSEC_TRY(origin_->CopyDiskTo(disk.Get()));
  } else {
    DSEC_TRY(prepared != nullptr ? CopyDisk(prepared->disk.Get(), disk.Get(), false)
                                 : FormatDisk(site.PathOf("disk"), size));
  }
  // The file's size is the limit. The quota only stops a QEMU that has been taken over.
  order.disk_quota = (3 * size) + (64 << 20);
  order.devices.AddDisk(slot::kDisk, std::move(disk), true);
  if (shape_.flavour == Flavour::kFull) {
    DSEC_LET(Fd modules, OpenAt(AT_FDCWD, shape_.kit->Extras(), O_RDONLY));
    order.devices.AddDisk(slot::kExtras, std::move(modules), false);
  }
  Message launch = LaunchMessage();
  // Each device that is mapped costs the machine time at its start, and records for all its pages.
  constexpr int kMostMapped = 8;
  int64_t budget = shape_.dax_mb << 20;
  for (int index = 0, mapped = 0; const auto& layer : layers_) {
    DSEC_LET(FlatLayer flat, layer->OpenFlat());
    const bool dax = flat.size <= budget && mapped < kMostMapped;
    budget -= dax ? flat.size : 0;
    mapped += dax ? 1 : 0;
    launch.AddInt(Part::kLayer, flat.data_start)
        .AddInt(Part::kLayer, flat.size)
        .AddInt(Part::kLayer, dax ? 1 : 0);
    order.devices.AddLayer(index++, std::move(flat.file), flat.size, dax);
  }
  order.launch = std::move(launch);
  return {};
}

Result<> Assembly::GiveOwnSystem(Site& site, Order& order) {
  DSEC_LET(BootDisk base, OpenBootDisk(*layers_.front()));
  DSEC_LET(Fd overlay, site.Create("disk"));
  DSEC_TRY(origin_ ? origin_->CopyDiskTo(overlay.Get())
                   : FormatOverlay(site.PathOf("disk"), base.format.size));
  order.devices.AddOverlay(std::move(overlay), std::move(base.file), base.format.qcow2);
  DSEC_LET(Fd agent, OpenAt(AT_FDCWD, shape_.kit->Extras(), O_RDONLY));
  order.devices.AddDisk(slot::kExtras, std::move(agent), false, "dsec-agent");
  order.disk_quota = plan_.limits.disk_mb << 20;
  order.launch = LaunchMessage();
  return {};
}

Result<std::string> Assembly::StartFrom(std::optional<Template> prepared) {
  const double start = SteadyTime();
  const bool own_system = shape_.flavour == Flavour::kOwnSystem;
  Order order{.shape = shape_, .foreign_disk = origin_ != nullptr};
  DSEC_LET(order.state, origin_ ? origin_->OpenState() : Fd());
  const bool continues = static_cast<bool>(order.state);
  order.launched = continues || prepared;
  if (prepared) {
    order.state = std::move(prepared->state);
    order.ram = std::move(prepared->ram);
  } else if (!continues && !own_system) {
    DSEC_TRY(foundry_->StartFromBare(order));
  }
  DSEC_LET(const int64_t carried, plan_.carry ? Carry(order) : 0);
  DSEC_LET(Site site, foundry_->Prepare(plan_.latency));
  DSEC_TRY(own_system ? GiveOwnSystem(site, order)
                      : GiveImage(site, order, prepared ? &*prepared : nullptr, carried));

  Profile profile{shape_.flavour, plan_.limits};
  profile.fingerprint = Sha256Hex(
      fmt::format("{} {}", FingerprintOf(shape_), fmt::join(order.devices.Arguments(), " ")));
  if (continues && profile.fingerprint != origin_->Origin().fingerprint) {
    return Fail(Code::kUnsupported,
                "the machine's memory cannot be copied: it was started with another QEMU, kernel, "
                "dsec or setting");
  }
  DSEC_LET(profile.accelerator, foundry_->ChooseAccelerator());
  DSEC_TRY(WriteProfile(site.PathOf(Profile::kFile), profile));
  const double assembled = SteadyTime();
  DSEC_TRY(foundry_->Start(site, order, plan_.limits.cpus));
  const double running = SteadyTime();
  if (!own_system) DSEC_TRY(site.AwaitLaunch(kLaunchPatience));
  log::Debug("machine_started", {{"assemble", assembled - start},
                                 {"qemu", running - assembled},
                                 {"launch", SteadyTime() - running}});
  return std::move(site).Keep();
}

Result<std::string> Assembly::Start() {
  const bool from_template =
      foundry_->GetSettings().vm.snapshots && shape_.flavour != Flavour::kOwnSystem;
  const std::string image = from_template && !origin_ && !plan_.carry ? Image() : "";
  std::optional<Template> prepared = image.empty() ? std::nullopt : foundry_->Find(shape_, image);
  const bool with_image = prepared.has_value();
  if (!with_image) wanted_ = image.empty() ? "" : FingerprintOf(shape_) + image;
  Result<std::string> cell = StartFrom(std::move(prepared));
  if (cell || cell.error().code != Code::kInternal || image.empty()) return cell;
  // A template that was damaged on disk must not fail every start from now on.
  log::IfFailed("start from a template", Fail(cell.error()));
  DSEC_TRY(foundry_->Discard(shape_, with_image ? image : ""));
  return StartFrom(std::nullopt);
}

Result<> Assembly::MakeTemplate() {
  return foundry_->MakeWithImage(shape_, Image(), [this](Site& site, Order& order) {
    return GiveImage(site, order, nullptr, 0);
  });
}

}  // namespace dsec::vm
