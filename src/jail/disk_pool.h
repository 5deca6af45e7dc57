#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/fd.h"

namespace dsec::jail {

// Where sandboxes write: one btrfs in a sparse file, with a subvolume for each sandbox, whose quota
// is its disk limit. Blocks; safe from any thread.
class DiskPool {
 public:
  // With `keep`, mounts the pool that live sandboxes already use. Otherwise makes a new one of
  // `size` bytes: no sandbox outlives a reboot, so nothing in an unused pool is needed.
  static Result<DiskPool> Open(const std::string& file, const std::string& mount_point,
                               int64_t size, bool keep);

  // Returns the new disk's path.
  Result<std::string> Make(const std::string& name) const;
  // The same, with a copy of `origin`'s writable layer, which must stand still. A btrfs snapshot
  // would be quicker, but charges later overwrites to `origin` twice, and slows every commit.
  Result<std::string> Copy(const std::string& origin, const std::string& name) const;
  // An empty file that has no name and no quota.
  Result<Fd> MakeScratch() const;
  Result<> Limit(const std::string& name, int64_t bytes) const;
  bool AtLimit(const std::string& name) const;
  // What is written counts at once, and what is deleted until the next commit.
  Result<int64_t> Used(const std::string& name) const;
  std::string PathOfDisk(const std::string& name) const { return path_ + "/" + name; }
  // Succeeds if it is not there.
  Result<> Remove(const std::string& name) const;
  Result<std::vector<std::string>> Names() const;

  int64_t Size() const { return size_; }
  // Fails, naming the cause, if a write within a sandbox's limit could now be refused.
  Result<> CheckRoom() const;
  // What was deleted is free only after a commit, and btrfs by itself makes one each 30 s. A
  // removed disk takes two.
  Result<> Reclaim() const;

 private:
  DiskPool() = default;
  Result<uint64_t> IdOf(const std::string& name) const;

  std::string path_;
  Fd file_;
  Fd root_;
  int64_t size_ = 0;
};

}  // namespace dsec::jail
