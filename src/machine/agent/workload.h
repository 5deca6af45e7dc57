#pragma once

#include "base/fd.h"
#include "base/message.h"

// The guest, within the limits of the monitor's kLaunch.
namespace dsec::machine {

// With `image`, it is PID 1 of a namespace in the root that has been built. Returns its pid.
Result<pid_t> StartGuest(const Message& launch, bool image);
Result<Fd> OpenWorkGroup();
// Does nothing before there is a workload, or if root has taken its cgroup apart.
void FreezeWork(bool frozen);
// A new stream to it. Does not block.
Result<Fd> ConnectToGuest();
// Drops half of the cached files that have not been read twice, so that the host gets their pages.
Result<> DropColdCache();

}  // namespace dsec::machine
