#pragma once

#include "base/result.h"

// Moves an overlay's upper directory between a VM and its host as a plain stream, so that neither
// mounts a file system of the other's. Both ends are of one build. It keeps owners, modes, times,
// xattrs, holes, hard links, deletions and renames, and leaves out sockets and devices. An entry
// whose path is too long for Linux becomes an empty directory. Blocks.
namespace dsec::jail {

// From the stream's present position.
Result<> WriteTree(int directory, int stream);
// `directory` is empty, on a mount that refuses devices. The stream may be hostile: nothing is made
// outside the directory, and no link is followed.
Result<> ReadTree(int stream, int directory);

}  // namespace dsec::jail
