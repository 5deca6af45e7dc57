#pragma once

#include <functional>
#include <string>

#include "base/fd.h"

// Folders that are slow to make and never change, which several servers may share. Blocks.
namespace dsec::vm {

// Fills the empty folder that it is given.
using Maker = std::function<Result<>(const std::string& folder)>;

// Makes the folder at `path` unless it is there. It appears only once it is whole and on disk.
Result<> EnsureEntry(const std::string& path, const Maker& make);
// Marks it as just used. False if it is not there.
bool TouchEntry(const std::string& path);
// While the result is open, RemoveEntry leaves it alone.
Result<Fd> HoldEntry(const std::string& path);
Result<> RemoveEntry(const std::string& path);
// Removes the entries of `parent` that were used longest ago, until the rest take at most `bytes`.
// The latest always stays.
Result<> TrimEntries(const std::string& parent, int64_t bytes);

// Blocks of zeros become holes.
Result<> CopySparsely(int from, int to);

}  // namespace dsec::vm
