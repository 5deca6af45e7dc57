#pragma once

#include "model/call.h"
#include "model/image.h"
#include "model/image_builder.h"
#include "model/layer_mounts.h"
#include "model/sandbox_service.h"

namespace dsec::cluster {
class Fleet;
class Keys;
class Quotas;
}  // namespace dsec::cluster
namespace dsec::judge {
class Judge;
}
namespace dsec::functions {
class Registry;
}

namespace dsec::native {

// What the routes about projects, keys and nodes are served by.
struct Administration {
  cluster::Keys& keys;
  cluster::Fleet& fleet;
  cluster::Quotas& quotas;
  // Whether the caller's project has an image or a function.
  std::function<Task<bool>(Caller)> has_belongings;
  // Whether a node still has an ended sandbox or a job of its name.
  std::function<Task<bool>(Caller)> has_traces;
};

// What the other routes are served by.
struct Services {
  SandboxService& sandboxes;
  ImageService& images;
  ImageBuilder& builder;
  LayerMounts& mounts;
  CallService& calls;
  judge::Judge& judge;
  functions::Registry& functions;
  const Administration& administration;
};

}  // namespace dsec::native
