#pragma once

#include "base/message.h"

// The file system of a machine that runs an image. `launch` is the monitor's kLaunch.
namespace dsec::machine {

// Finds the devices that a machine started from a snapshot did not boot with, and mounts /disk.
Result<> MountDisk();
// At /root, with all that is mounted beneath it.
Result<> BuildRoot(const Message& launch);
// In a mount namespace of its own.
Result<> EnterRoot();

Result<> ExportFiles();

}  // namespace dsec::machine
