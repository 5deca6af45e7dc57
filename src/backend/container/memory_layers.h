#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "jail/jail.h"

namespace dsec::container {

// Top layers for cells, in one tmpfs, where a file is made several times faster than in the pool.
// They vanish with the server and its cells. Blocks; safe from any thread.
class MemoryLayers {
 public:
  // Before all else.
  Result<> Mount(const std::string& mount_point, int64_t size);

  // Returns the path of an empty folder. Fails where Linux cannot idmap a tmpfs for `jail`.
  Result<std::string> Make(const std::string& cell, const jail::Jail& jail);
  // Succeeds if it is not there.
  Result<> Remove(const std::string& cell) const;

 private:
  std::string path_;
  std::atomic<bool> ownable_ = false;
};

}  // namespace dsec::container
