#pragma once

#include <array>
#include <functional>
#include <mutex>

#include "backend/vm/monitors.h"

namespace dsec::vm {

// A machine as it was at one instant, which others start from. Nothing can write to it.
struct Template {
  Fd ram;
  Fd state;
  Fd disk;  // Only with an image attached.
};

// Makes what machines start from, and keeps it in vm.cache_dir: kits, templates, and the choice of
// accelerator. Blocks; safe from any thread.
class Foundry {
 public:
  // Adds an image to a machine that is to become a template, and gives it the file "disk".
  using Outfitter = std::function<Result<>(Site& site, Order& order)>;

  Foundry(container::Cells& cells, Settings settings)
      : cells_(cells), settings_(std::move(settings)) {}

  Result<Accelerator> ChooseAccelerator();
  // What an earlier trial found, or what needs none. Empty otherwise.
  static std::optional<Accelerator> KnownAccelerator(const Settings& settings);

  Result<Shape> ShapeFor(Flavour flavour, const Limits& limits);
  Result<Site> Prepare(bool latency);
  Result<> Start(Site& site, const Order& order, double cpus) const {
    return site.Start(order, cpus, settings_);
  }

  // `image` tells the templates of one shape apart, and is empty for that with no image attached.
  std::optional<Template> Find(const Shape& shape, const std::string& image) const;
  // Has the order start from its shape's template, unless the settings say that machines boot.
  Result<> StartFromBare(Order& order);
  Result<> MakeWithImage(const Shape& shape, const std::string& image, const Outfitter& outfit);
  Result<> Discard(const Shape& shape, const std::string& image) const;

  container::Cells& AllCells() const { return cells_; }
  const Settings& GetSettings() const { return settings_; }

 private:
  Result<std::shared_ptr<const Kit>> KitFor(Flavour flavour);
  Result<Accelerator> TryKvm();
  Result<Template> Bare(const Shape& shape);
  std::string PlaceOf(const Shape& shape, const std::string& image) const;
  // From `base`, or else by booting.
  Result<> Cast(const Shape& shape, const std::string& image, const Template* base,
                const Outfitter& outfit);

  container::Cells& cells_;
  const Settings settings_;
  std::mutex monitor_mutex_;
  Fd monitor_;
  std::array<std::mutex, 3> kit_mutexes_;  // By flavour, like the next.
  std::array<std::shared_ptr<const Kit>, 3> kits_;
  std::mutex accelerator_mutex_;
  std::optional<Accelerator> accelerator_;
};

// Of the kit, the processor and the hardware: all that a saved state depends on.
std::string FingerprintOf(const Shape& shape);

}  // namespace dsec::vm
