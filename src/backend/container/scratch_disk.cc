#include "backend/container/scratch_disk.h"

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"

namespace dsec::container {

// A starting server removes what is not a live cell's.
ScratchDisk::ScratchDisk(Cells& cells) : cells_(cells), name_("snapshot-" + RandomHex(6)) {}

ScratchDisk::~ScratchDisk() { log::IfFailed("remove a snapshot", cells_.Remove(name_)); }

Result<std::unique_ptr<ScratchDisk>> ScratchDisk::Make(Cells& cells) {
  auto disk = std::make_unique<ScratchDisk>(cells);
  DSEC_TRY(cells.Pool().Make(disk->name_));
  DSEC_TRY(MakeDir(AT_FDCWD, disk->PathOf("upper"), 0755));
  return disk;
}

Result<> ScratchDisk::CopyFrom(const std::string& cell) const {
  DSEC_TRY(cells_.Pool().Copy(cell, name_));
  return {};
}

}  // namespace dsec::container
