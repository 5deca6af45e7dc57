#pragma once

#include "backend/vm/still.h"
#include "model/backend.h"

namespace dsec::vm {

// Puts the machine of one plan together. Blocks.
class Assembly {
 public:
  // `origin` is the plan's, or null. `source` are the layers of what its carry is from.
  static Result<Assembly> Plan(Foundry& foundry, Backend::Plan plan, MountedLayers layers,
                               MountedLayers source, std::shared_ptr<Still> origin);

  // Returns its cell. One that runs an image takes commands by then.
  Result<std::string> Start();

  // Empty unless a template with the image attached would speed up the next such start, and is
  // missing.
  const std::string& WantedTemplate() const { return wanted_; }
  Result<> MakeTemplate();

 private:
  explicit Assembly(Foundry& foundry) : foundry_(&foundry) {}

  Result<std::string> StartFrom(std::optional<Template> prepared);
  Result<> GiveImage(Site& site, Order& order, const Template* prepared, int64_t carried);
  Result<> GiveOwnSystem(Site& site, Order& order);
  // Returns about the room that the files take.
  Result<int64_t> Carry(Order& order);
  Message LaunchMessage() const;
  // Tells its templates apart.
  std::string Image() const;

  Foundry* foundry_;
  Backend::Plan plan_;
  MountedLayers layers_;
  MountedLayers source_;
  std::shared_ptr<Still> origin_;
  Shape shape_;
  std::string wanted_;
};

}  // namespace dsec::vm
