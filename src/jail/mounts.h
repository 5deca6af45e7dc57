#pragma once

#include <string>

#include "jail/plan.h"

// Builds a sandbox's file system. Nothing here takes a path from the caller or follows one in the
// image: every mount point is a directory of our own top layer.
namespace dsec::jail {

// In the server, before any thread starts: its mounts then vanish with it.
Result<> EnterPrivateMounts();

// A detached copy of the mount at `path`, in which uid 0 of the file system is `user_namespace`'s.
// If that is negative its ids stay as they are, and its programs can be run.
Result<Fd> CloneIdmapped(const std::string& path, int user_namespace, bool read_only);

// In the spawner: swaps the host's mounts for an empty workshop, so that each clone copies one
// mount and no sandbox ever holds one of the host's.
Result<> EnterWorkshop();

// In a clone of the spawner: all that needs neither the image nor the limits.
Result<> PrepareMounts(const Identity& identity, const Parcel& prepare);

// Stacks the layers of a kLaunch, and makes the result the root.
Result<> EnterRoot(const Identity& identity, const Parcel& launch);

}  // namespace dsec::jail
