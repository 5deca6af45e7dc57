#include "backend/vm/still.h"

#include "base/files.h"
#include "jail/tree_stream.h"
#include "machine/protocol.h"

namespace dsec::vm {
namespace {

Result<> KeepIn(const container::ScratchDisk& disk, const std::string& name, int from, bool share) {
  DSEC_LET(const Fd to, OpenAt(AT_FDCWD, disk.PathOf(name), O_RDWR | O_CREAT | O_EXCL, 0600));
  return CopyDisk(from, to.Get(), share);
}

// The disk of a system of its own is bounded by its quota alone.
bool MayShare(const Profile& profile) { return profile.flavour != Flavour::kOwnSystem; }

}  // namespace

Result<std::shared_ptr<Still>> Still::Take(Foundry& foundry, const std::string& cell, bool memory) {
  container::Cells& cells = foundry.AllCells();
  const std::string folder = cells.Pool().PathOfDisk(cell) + "/";
  std::shared_ptr<Still> still(new Still(foundry));
  DSEC_LET(still->profile_, ReadProfile(folder + Profile::kFile));
  DSEC_LET(still->disk_, container::ScratchDisk::Make(cells));
  DSEC_LET(const Fd disk, OpenAt(AT_FDCWD, folder + "disk", O_RDONLY));
  DSEC_TRY(KeepIn(*still->disk_, "disk", disk.Get(), MayShare(still->profile_)));
  if (!memory) return still;
  still->has_memory_ = true;
  DSEC_LET(const Fd state, OpenSavedState(cells, cell));
  DSEC_TRY(KeepIn(*still->disk_, "state", state.Get(), true));
  return still;
}

Result<> Still::CopyDiskTo(int file) const {
  DSEC_LET(const Fd disk, OpenAt(AT_FDCWD, disk_->PathOf("disk"), O_RDONLY));
  return CopyDisk(disk.Get(), file, MayShare(profile_));
}

Result<Fd> Still::OpenState() const {
  return has_memory_ ? OpenAt(AT_FDCWD, disk_->PathOf("state"), O_RDONLY) : Fd();
}

Result<std::string> Still::Export() {
  constexpr double kPatience = 1800;
  if (files_) return files_->Name();
  if (profile_.flavour == Flavour::kOwnSystem) {
    return Fail(Code::kUnsupported,
                "a machine that boots from its own disk has no layers to compare with, and so can "
                "be neither packed nor verified");
  }
  const jail::DiskPool& pool = foundry_.AllCells().Pool();
  // Long paths and small files take more room outside the disk than in it.
  const int64_t most = ((2 * profile_.limits.disk_mb) + 64) << 20;
  DSEC_LET(const Fd exchange, pool.MakeScratch());
  DSEC_TRY(Sys(ftruncate(exchange.Get(), most), "size the exchange"));
  {
    Order order{.launch = Message(machine::Frame::kLaunch).AddFlag(machine::Part::kExport),
                .foreign_disk = true,
                .disk_quota = most};
    DSEC_LET(order.shape, foundry_.ShapeFor(profile_.flavour, profile_.limits));
    DSEC_TRY(foundry_.StartFromBare(order));
    DSEC_LET(Site site, foundry_.Prepare(false));
    DSEC_LET(Fd disk, site.Create("disk"));
    DSEC_TRY(CopyDiskTo(disk.Get()));
    order.devices.AddDisk(machine::slot::kDisk, std::move(disk), true);
    DSEC_LET(Fd written, OpenAt(AT_FDCWD, PathOf(exchange.Get()), O_RDWR));
    order.devices.AddDisk(machine::slot::kExchange, std::move(written), true);
    DSEC_TRY(foundry_.Start(site, order, order.shape.cpus));
    if (const Result<> read = site.AwaitLaunch(kPatience); !read) {
      DSEC_TRY(pool.CheckRoom());
      return Fail("read the machine's disk", read.error());
    }
  }
  DSEC_LET(auto files, container::ScratchDisk::Make(foundry_.AllCells()));
  DSEC_TRY(pool.Limit(files->Name(), 2 * most));
  DSEC_LET(const Fd upper, OpenDir(AT_FDCWD, files->PathOf("upper")));
  if (const Result<> unpacked = jail::ReadTree(exchange.Get(), upper.Get()); !unpacked) {
    DSEC_TRY(pool.CheckRoom());
    return Fail(Code::kSandboxBroken,
                "the machine's files cannot be kept: " + unpacked.error().message);
  }
  files_ = std::move(files);
  return files_->Name();
}

}  // namespace dsec::vm
