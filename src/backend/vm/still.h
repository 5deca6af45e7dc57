#pragma once

#include "backend/container/scratch_disk.h"
#include "backend/vm/disks.h"
#include "backend/vm/foundry.h"
#include "backend/vm/profile.h"

namespace dsec::vm {

// A machine's disk as of one instant, and perhaps its memory. Blocks.
class Still {
 public:
  // The caller keeps the machine frozen meanwhile, with its memory if that is to be taken.
  static Result<std::shared_ptr<Still>> Take(Foundry& foundry, const std::string& cell,
                                             bool memory);

  const Profile& Origin() const { return profile_; }
  Result<> CopyDiskTo(int file) const;
  // Empty without the memory.
  Result<Fd> OpenState() const;

  // Has a fresh machine read the disk, and returns the pool's disk in whose upper directory its
  // files then are. Whatever goes wrong in that machine is the fault of the workload that wrote the
  // disk.
  Result<std::string> Export();

 private:
  explicit Still(Foundry& foundry) : foundry_(foundry) {}

  Foundry& foundry_;
  Profile profile_;
  std::unique_ptr<container::ScratchDisk> disk_;
  bool has_memory_ = false;
  std::unique_ptr<container::ScratchDisk> files_;
};

}  // namespace dsec::vm
