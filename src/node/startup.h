#pragma once

#include "model/image.h"
#include "node/sandbox.h"

// From a spec and its images to a sandbox that is ready for commands.
namespace dsec::node {

struct Blueprint {
  Backend::Plan plan;
  ProcessContext context;  // The image's, overridden by the caller's.
  std::optional<CommandLine> start;
  ImageInfo image;            // All the images as one, without what the caller overrides.
  bool running = false;       // The plan's origin has its processes, so nothing is to be started.
  Sandbox* source = nullptr;  // That which plan.carry is from.
};

// `images` are the spec's image and then its layers.
Result<Blueprint> Compose(const SandboxSpec& spec, const std::vector<ImageInfo>& images,
                          const Limits& limits, const ImageSettings& settings);

// Configures a new guest, starts the service and waits for it.
Task<> Initialise(Use box, const SandboxSpec& spec, const Blueprint& blueprint);

}  // namespace dsec::node
