#pragma once

#include <memory>
#include <string>

#include "backend/container/cells.h"

namespace dsec::container {

// A disk of the pool that no cell has. It is removed with this. Blocks.
class ScratchDisk {
 public:
  // With an empty directory "upper".
  static Result<std::unique_ptr<ScratchDisk>> Make(Cells& cells);
  // Not there until `CopyFrom`.
  explicit ScratchDisk(Cells& cells);
  ScratchDisk(const ScratchDisk&) = delete;
  ScratchDisk& operator=(const ScratchDisk&) = delete;
  ~ScratchDisk();

  Result<> CopyFrom(const std::string& cell) const;

  const std::string& Name() const { return name_; }
  std::string PathOf(const std::string& file) const {
    return cells_.Pool().PathOfDisk(name_) + "/" + file;
  }

 private:
  Cells& cells_;
  std::string name_;
};

}  // namespace dsec::container
