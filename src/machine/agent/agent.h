#pragma once

#include "base/result.h"

namespace dsec::machine {

// As PID 1 it boots the machine and runs an image. Otherwise a system on its own disk has started
// it. Returns only on failure.
Result<> RunAgent();

}  // namespace dsec::machine
