#include "machine/agent/root.h"

#include <linux/blkpg.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/files.h"
#include "base/text.h"
#include "jail/plan.h"
#include "jail/tree_stream.h"
#include "jail/workshop.h"
#include "machine/agent/boot.h"
#include "machine/protocol.h"

namespace dsec::machine {
namespace {

Result<std::string> DeviceAt(int slot, int function, bool dax) {
  const std::string address =
      Hex(std::string(1, static_cast<char>(slot))) + "." + std::to_string(function);
  DSEC_LET(const std::string path,
           AwaitPath("/sys/devices/pci0000:00/0000:00:" + address + "/virtio*/" +
                     (dax ? "ndbus*/region*/namespace*/block/*" : "block/*")));
  // It can be opened only once its driver has finished with it.
  std::string device = "/dev/" + std::string(Split(path, '/').back());
  DSEC_TRY(AwaitPath(device));
  for (int tries = 0; tries < 1000 && !OpenAt(AT_FDCWD, device, O_RDONLY); ++tries) usleep(2000);
  return device;
}

Result<> MountAt(const std::string& source, const std::string& target, const char* type,
                 unsigned long flags, const std::string& options) {
  DSEC_TRY(MakeDir(AT_FDCWD, target, 0755));
  return Sys(mount(source.c_str(), target.c_str(), type, flags, options.c_str()), "mount", source);
}

Result<> AddPartition(int device, int number, int64_t start, int64_t end) {
  blkpg_partition partition{.start = start, .length = end - start, .pno = number};
  blkpg_ioctl_arg request{
      .op = BLKPG_ADD_PARTITION, .datalen = sizeof partition, .data = &partition};
  return Sys(ioctl(device, BLKPG, &request), "divide a layer's device");
}

// EROFS wants the metadata and the data as two devices.
Result<> MountLayer(int index, std::span<const int64_t> figures, const std::string& target) {
  const bool dax = figures[2] != 0;
  DSEC_LET(const std::string device,
           DeviceAt(slot::kLayers + (index / kFunctions), index % kFunctions, dax));
  DSEC_LET(const Fd whole, OpenAt(AT_FDCWD, device, O_RDONLY));
  DSEC_TRY(AddPartition(whole.Get(), 1, 0, figures[0]));
  DSEC_TRY(AddPartition(whole.Get(), 2, figures[0], figures[1]));
  const std::string stem = dax ? device + "p" : device;
  return MountAt(stem + "1", target, "erofs", MS_RDONLY,
                 "device=" + stem + "2" + (dax ? ",dax=always" : ""));
}

// They become the layer /0, beneath the image, in the place to which its /lib leads. The kernel
// runs modprobe in the initial file system, which gets one too.
Result<> MountModules(size_t layers) {
  DSEC_LET(const std::string device, DeviceAt(slot::kExtras, 0, false));
  DSEC_TRY(MountAt(device, "/extras", "ext4", MS_RDONLY, ""));
  for (const std::string name : {"/lib", "/lib64", "/sbin", "/usr"}) {
    DSEC_TRY(Sys(symlink(("/extras" + name).c_str(), name.c_str()), "link", name));
  }
  struct stat status{};
  for (size_t i = layers - 1; i > 0; --i) {
    if (lstat(("/" + std::to_string(i) + "/lib").c_str(), &status) == 0) break;
  }
  DSEC_TRY(MakeDir(AT_FDCWD, "/0", 0755));
  return jail::Bind(S_ISLNK(status.st_mode) ? "/extras/layer" : "/extras/layer/usr", "/0");
}

Result<Fd> OpenExchange(int flags) {
  DSEC_LET(const std::string device, DeviceAt(slot::kExchange, 0, false));
  return OpenAt(AT_FDCWD, device, flags);
}

Result<> PrepareUpper(bool seeded) {
  const bool is_new = access("/disk/upper", F_OK) != 0;
  DSEC_TRY(jail::PrepareDisk());
  if (!is_new || !seeded) return {};
  DSEC_LET(const Fd stream, OpenExchange(O_RDONLY));
  DSEC_LET(const Fd upper, OpenDir(AT_FDCWD, "/disk/upper"));
  return jail::ReadTree(stream.Get(), upper.Get());
}

Result<> WriteTopLayer(const Message& launch) {
  for (const char* path : {"/own/top/dev", "/own/top/etc", "/own/top/proc", "/own/top/sys"}) {
    DSEC_TRY(MakeDirs(AT_FDCWD, path, 0755));
  }
  Message files(jail::Step::kLaunch);
  for (const auto path : launch.All(Part::kPath)) files.Add(jail::Field::kPath, path);
  for (const auto content : launch.All(Part::kContent)) files.Add(jail::Field::kContent, content);
  return jail::WriteOwnFiles(files);
}

Result<> FurnishDevices(int64_t memory) {
  for (const auto& [name, target] :
       {std::pair{"/dev/fd", "/proc/self/fd"}, std::pair{"/dev/stdin", "/proc/self/fd/0"},
        std::pair{"/dev/stdout", "/proc/self/fd/1"}, std::pair{"/dev/stderr", "/proc/self/fd/2"}}) {
    DSEC_TRY(Sys(symlink(target, name), "link", name));
  }
  return MountAt("shm", "/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV,
                 "size=" + std::to_string(memory / 2));
}

}  // namespace

Result<> MountDisk() {
  DSEC_TRY(WriteFile(AT_FDCWD, "/sys/bus/pci/rescan", "1"));
  DSEC_LET(const std::string device, DeviceAt(slot::kDisk, 0, false));
  return MountAt(device, "/disk", "ext4", MS_NOATIME,
                 "noinit_itable,discard,no_prefetch_block_bitmaps");
}

Result<> BuildRoot(const Message& launch) {
  const std::vector<int64_t> figures = launch.Ints(Part::kLayer);
  size_t layers = launch.Has(Part::kModules) ? 1 : 0;
  for (size_t i = 0; i + 2 < figures.size(); i += 3) {
    DSEC_TRY(MountLayer(static_cast<int>(i / 3), std::span(figures).subspan(i, 3),
                        "/" + std::to_string(layers++)));
  }
  if (launch.Has(Part::kModules)) DSEC_TRY(MountModules(layers));
  DSEC_TRY(MountAt("own", "/own", "tmpfs", 0, "mode=0755"));
  DSEC_TRY(WriteTopLayer(launch));
  DSEC_TRY(jail::YieldToImage(layers));
  DSEC_TRY(PrepareUpper(launch.Has(Part::kSeeded)));
  DSEC_TRY(MakeDir(AT_FDCWD, "/root", 0755));
  DSEC_TRY(jail::MountOverlay(layers, true));
  DSEC_TRY(FurnishDevices(launch.Int(Part::kMemory)));
  for (const std::string path : {"/dev", "/sys"}) {
    DSEC_TRY(Sys(mount(path.c_str(), ("/root" + path).c_str(), nullptr, MS_BIND | MS_REC, nullptr),
                 "bind", path));
  }
  return {};
}

// The initial file system cannot be pivoted away from. Covering it lets containers pivot later.
Result<> EnterRoot() {
  DSEC_TRY(jail::Mount("proc", "/root/proc", 0, ""));
  DSEC_TRY(Sys(chdir("/root"), "enter the root"));
  DSEC_TRY(Sys(mount(".", "/", nullptr, MS_MOVE, nullptr), "cover the initial file system"));
  return Sys(chroot("."), "change the root");
}

Result<> ExportFiles() {
  DSEC_LET(const Fd stream, OpenExchange(O_WRONLY));
  DSEC_LET(const Fd upper, OpenDir(AT_FDCWD, "/disk/upper"));
  DSEC_TRY(jail::WriteTree(upper.Get(), stream.Get()));
  return Sys(fsync(stream.Get()), "write the files out");
}

}  // namespace dsec::machine
