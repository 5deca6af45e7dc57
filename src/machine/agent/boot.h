#pragma once

#include "base/fd.h"
#include "base/message.h"

// The machine itself: what is done before any image is attached, and after each stop.
namespace dsec::machine {

// As PID 1 in the initial file system: mounts, drivers and the network.
Result<> Boot();
Result<Fd> OpenLine();
// Takes the time and the entropy of a kWake. `pool` is /dev/urandom.
Result<> Refresh(const Message& wake, const Fd& pool);

// The first path that matches, once there is one. Drivers find their devices in the background.
Result<std::string> AwaitPath(const std::string& pattern);

}  // namespace dsec::machine
