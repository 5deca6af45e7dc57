#include "backend/vm/foundry.h"

#include <fmt/format.h>
#include <sys/utsname.h>

#include "backend/vm/cache.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/sha256.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "jail/seals.h"

namespace dsec {
std::string_view MonitorProgram();
}

namespace dsec::vm {
namespace {

constexpr double kBootPatience = 180;
constexpr double kTrialPatience = 10;
constexpr std::string_view kTrialFormat = "dsec accelerator 1\n";
constexpr std::string_view kTemplateFormat = "dsec template 1";

std::string CacheOf(const Settings& settings) {
  return settings.vm.cache_dir.empty() ? settings.server.data_dir + "/vm" : settings.vm.cache_dir;
}

const std::string& Processor() {
  static const std::string kDescription = [] {
    const std::string all = ReadFile(AT_FDCWD, "/proc/cpuinfo").value_or("");
    std::string kept;
    for (const std::string_view line :
         Split(std::string_view(all).substr(0, all.find("\n\n")), '\n')) {
      if (line.starts_with("model") || line.starts_with("stepping") || line.starts_with("flags"))
        kept += line;
    }
    utsname host{};
    uname(&host);
    return kept + host.release;
  }();
  return kDescription;
}

// A trial holds for one processor under one kernel.
std::string TrialFile(const Settings& settings) {
  return CacheOf(settings) + "/accelerator-" + Sha256Hex(Processor()).substr(0, 16);
}

Result<> KeepCopy(int from, const std::string& path) {
  DSEC_LET(const Fd to, OpenAt(AT_FDCWD, path, O_WRONLY | O_CREAT | O_EXCL, 0400));
  return CopySparsely(from, to.Get());
}

}  // namespace

std::string FingerprintOf(const Shape& shape) {
  return Sha256Hex(fmt::format(
      "{}\n{}\n{}\n{}\n{}", kTemplateFormat, Split(shape.kit->folder, '/').back(), Processor(),
      fmt::join(ArgumentsFor(shape), " "), fmt::join(BootArguments(shape), " ")));
}

std::optional<Accelerator> Foundry::KnownAccelerator(const Settings& settings) {
  if (settings.vm.accelerator != "auto")
    return Accelerator{settings.vm.accelerator, "vm.accelerator says so"};
  if (const Result<Fd> device = OpenAt(AT_FDCWD, "/dev/kvm", O_RDWR); !device) {
    return Accelerator{"emulation", device.error().message};
  }
  const std::string stored = ReadFile(AT_FDCWD, TrialFile(settings)).value_or("");
  const std::vector<std::string_view> lines = Split(stored, '\n');
  if (!stored.starts_with(kTrialFormat) || lines.size() < 3) return std::nullopt;
  return Accelerator{std::string(lines[1]), std::string(lines[2])};
}

// A /dev/kvm that opens may be one that runs only a special kernel.
Result<Accelerator> Foundry::TryKvm() {
  Order order{.shape = {.kvm = true}, .disk_quota = 16 << 20};
  order.shape.Fit({.memory_mb = 64});
  DSEC_LET(order.shape.kit, KitFor(Flavour::kMicro));
  DSEC_LET(Site site, Prepare(true));
  Result<> booted = Start(site, order, 1);
  if (booted) booted = site.AwaitLaunch(kTrialPatience);
  if (booted) return Accelerator{"kvm", "a trial boot under KVM succeeded"};
  const std::string_view why = Split(Split(booted.error().message, '\n').front(), ';').front();
  return Accelerator{"emulation", fmt::format("a trial boot under KVM, of up to {} s, failed: {}",
                                              kTrialPatience, why)};
}

Result<Accelerator> Foundry::ChooseAccelerator() {
  const std::scoped_lock lock(accelerator_mutex_);
  if (!accelerator_) accelerator_ = KnownAccelerator(settings_);
  if (accelerator_) return *accelerator_;
  DSEC_LET(Accelerator found, TryKvm());
  log::Info("accelerator", {{"name", found.name}, {"reason", found.reason}});
  DSEC_TRY(ReplaceFile(AT_FDCWD, TrialFile(settings_),
                       fmt::format("{}{}\n{}\n", kTrialFormat, found.name, found.reason), 0644));
  accelerator_ = found;
  return found;
}

Result<std::shared_ptr<const Kit>> Foundry::KitFor(Flavour flavour) {
  const auto index = static_cast<size_t>(flavour);
  const std::scoped_lock lock(kit_mutexes_.at(index));
  std::shared_ptr<const Kit>& kit = kits_.at(index);
  if (kit && TouchEntry(kit->folder)) return kit;
  DSEC_LET(Kit made, PrepareKit(flavour, settings_.vm, CacheOf(settings_)));
  kit = std::make_shared<const Kit>(std::move(made));
  return kit;
}

Result<Shape> Foundry::ShapeFor(Flavour flavour, const Limits& limits) {
  Shape shape{.flavour = flavour,
              .dax_mb = flavour == Flavour::kOwnSystem ? 0 : settings_.vm.dax_mb};
  shape.Fit(limits);
  DSEC_LET(shape.kit, KitFor(flavour));
  DSEC_LET(const Accelerator accelerator, ChooseAccelerator());
  shape.kvm = accelerator.name == "kvm";
  return shape;
}

Result<Site> Foundry::Prepare(bool latency) {
  std::unique_lock lock(monitor_mutex_);
  if (!monitor_) {
    DSEC_LET(monitor_, jail::SealProgram("dsec-monitor", MonitorProgram()));
  }
  lock.unlock();
  return Site::Prepare(cells_, monitor_.Get(), latency);
}

std::string Foundry::PlaceOf(const Shape& shape, const std::string& image) const {
  return CacheOf(settings_) + "/templates/" + Sha256Hex(FingerprintOf(shape) + image).substr(0, 32);
}

std::optional<Template> Foundry::Find(const Shape& shape, const std::string& image) const {
  const std::string folder = PlaceOf(shape, image);
  const auto open = [&](const char* name) { return OpenAt(AT_FDCWD, folder + name, O_RDONLY); };
  Result<Fd> ram = open("/ram");
  Result<Fd> state = open("/state");
  Result<Fd> disk = image.empty() ? Fd() : open("/disk");
  if (!ram || !state || !disk || !TouchEntry(folder)) return std::nullopt;
  return Template{std::move(*ram), std::move(*state), std::move(*disk)};
}

Result<> Foundry::Discard(const Shape& shape, const std::string& image) const {
  return RemoveEntry(PlaceOf(shape, image));
}

// Nothing of any image runs in a machine that becomes a template.
Result<> Foundry::Cast(const Shape& shape, const std::string& image, const Template* base,
                       const Outfitter& outfit) {
  const std::string place = PlaceOf(shape, image);
  DSEC_TRY(EnsureEntry(place, [&](const std::string& folder) -> Result<> {
    const double start = SteadyTime();
    DSEC_LET(Site site, Prepare(false));
    Order order{.shape = shape, .share_ram = true, .disk_quota = 16 << 20};
    DSEC_LET(order.ram, cells_.Pool().MakeScratch());
    DSEC_TRY(Sys(ftruncate(order.ram.Get(), shape.ram_mb << 20), "size a machine's memory"));
    if (base != nullptr) {
      DSEC_TRY(CopySparsely(base->ram.Get(), order.ram.Get()));
      DSEC_LET(order.state, OpenAt(AT_FDCWD, PathOf(base->state.Get()), O_RDONLY));
      DSEC_TRY(outfit(site, order));
    }
    DSEC_TRY(Start(site, order, shape.cpus));
    DSEC_TRY(site.AwaitLaunch(kBootPatience));
    DSEC_LET(const Fd frozen, site.Freeze());
    DSEC_LET(const Fd state, OpenSavedState(cells_, site.Name()));
    DSEC_TRY(KeepCopy(state.Get(), folder + "/state"));
    DSEC_TRY(KeepCopy(order.ram.Get(), folder + "/ram"));
    log::Info("template_made", {{"ram_mb", shape.ram_mb},
                                {"with_image", image.empty() ? "no" : "yes"},
                                {"seconds", SteadyTime() - start}});
    if (base == nullptr) return {};
    DSEC_LET(const Fd disk, OpenAt(AT_FDCWD, site.PathOf("disk"), O_RDONLY));
    return KeepCopy(disk.Get(), folder + "/disk");
  }));
  return TrimEntries(ParentOf(place), settings_.vm.cache_mb << 20);
}

Result<Template> Foundry::Bare(const Shape& shape) {
  // Another's may push it out of a small cache before it is opened.
  constexpr int kTries = 4;
  for (int tries = 0; tries < kTries; ++tries) {
    if (std::optional<Template> found = Find(shape, "")) return std::move(*found);
    if (tries > 0) DSEC_TRY(Discard(shape, ""));  // It may lack a file.
    DSEC_TRY(Cast(shape, "", nullptr, {}));
  }
  return Fail(Code::kOverloaded, "vm.cache_mb is too small for the machines that are starting");
}

Result<> Foundry::StartFromBare(Order& order) {
  if (!settings_.vm.snapshots) return {};
  DSEC_LET(Template bare, Bare(order.shape));
  order.state = std::move(bare.state);
  order.ram = std::move(bare.ram);
  return {};
}

Result<> Foundry::MakeWithImage(const Shape& shape, const std::string& image,
                                const Outfitter& outfit) {
  DSEC_LET(const Template base, Bare(shape));
  return Cast(shape, image, &base, outfit);
}

}  // namespace dsec::vm
