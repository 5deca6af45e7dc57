#pragma once

#include "node/sandbox.h"

namespace dsec::node {

// A sandbox's files, and perhaps its `memory`, as of one instant. Its processes are frozen only
// while they are taken.
Task<std::shared_ptr<const Snapshot>> Capture(Use box, bool memory = false);

// Backend::Start, for a plan that carries some of `source`'s files as of one instant.
Task<std::string> StartFrom(Sandbox& source, Backend::Plan plan);

}  // namespace dsec::node
