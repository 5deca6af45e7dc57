#include "backend/container/host_memory.h"

#include <fmt/format.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/swap.h>
#include <sys/sysinfo.h>

#include <array>

#include "base/files.h"
#include "base/log.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "jail/cgroup_files.h"
#include "jail/plan.h"

namespace dsec::container {
namespace {

using jail::Get;
using jail::NumberIn;
using jail::Set;

// Within the data directory.
constexpr const char* kChangesFile = "/host-memory";
constexpr const char* kSwapFile = "/swap";

constexpr std::string_view kChangesFormat = "dsec host memory 1\n";
constexpr const char* kZramControl = "/sys/class/zram-control";
constexpr const char* kKsm = "/sys/kernel/mm/ksm";
constexpr std::array kKsmFiles = {"pages_to_scan", "sleep_millisecs", "run"};

// The record's lines, each a name and a number. They mean nothing after a reboot.
class HostChanges {
 public:
  static Result<HostChanges> Load(const std::string& data_dir) {
    DSEC_LET(const std::string boot, ReadFile(AT_FDCWD, "/proc/sys/kernel/random/boot_id"));
    HostChanges changes(data_dir + kChangesFile, std::string(kChangesFormat) + boot);
    const Result<std::string> stored = ReadFile(AT_FDCWD, changes.path_);
    if (!stored && stored.error().system_error != ENOENT) return Fail(stored.error());
    if (stored && !stored->starts_with(kChangesFormat)) {
      return Fail(Code::kInternal, changes.path_ + " is damaged, or from a newer dsec");
    }
    if (stored && stored->starts_with(changes.text_)) changes.text_ = *stored;
    return changes;
  }

  std::optional<int64_t> Find(std::string_view name) const { return NumberAfter(text_, name); }
  Result<> Add(std::string_view name, int64_t number) {
    text_ += fmt::format("{} {}\n", name, number);
    return ReplaceFile(AT_FDCWD, path_, text_, 0644);
  }

 private:
  HostChanges(std::string path, std::string text)
      : path_(std::move(path)), text_(std::move(text)) {}

  std::string path_;
  std::string text_;
};

std::string ZramFolder(int64_t number) { return fmt::format("/sys/block/zram{}", number); }
std::string ZramDevice(int64_t number) { return fmt::format("/dev/zram{}", number); }

// Giving a device its size claims it: that fails for one that has a size.
Result<std::string> MakeZram(HostChanges& changes, int64_t size) {
  if (access(kZramControl, F_OK) != 0) DSEC_TRY(RunProgram({"modprobe", "zram"}));
  DSEC_LET(const std::vector<std::string> devices, ListDir(AT_FDCWD, "/sys/block"));
  for (const std::string_view name : devices) {
    const int64_t number = name.starts_with("zram") ? ParseInt(name.substr(4)).value_or(-1) : -1;
    if (number < 0 || NumberIn(ZramFolder(number), "disksize") != 0) continue;
    if (!Set(ZramFolder(number), "disksize", size)) continue;
    DSEC_TRY(changes.Add("zram", number));
    return ZramDevice(number);
  }
  const Result<std::string> added = Get(kZramControl, "hot_add");
  if (!added) return Fail("every zram device is in use, and none can be added", added.error());
  const int64_t number = ParseInt(Trim(*added)).value_or(-1);
  DSEC_TRY(changes.Add("zram", number));
  DSEC_TRY(changes.Add("zram_added", 1));
  DSEC_TRY(Set(ZramFolder(number), "disksize", size));
  return ZramDevice(number);
}

Result<std::string> MakeSwapFile(const std::string& path, int64_t size) {
  DSEC_TRY(RemoveTree(AT_FDCWD, path));
  DSEC_LET(const Fd file, OpenAt(AT_FDCWD, path, O_RDWR | O_CREAT | O_EXCL, 0600));
  int flags = FS_NOCOW_FL;  // btrfs needs it, and the others do not know it.
  ioctl(file.Get(), FS_IOC_SETFLAGS, &flags);
  DSEC_TRY(Sys(fallocate(file.Get(), 0, 0, size), "make room for", path));
  return path;
}

Result<> StartSwap(const std::string& data_dir, const MemorySettings& settings,
                   HostChanges& changes) {
  const bool zram = settings.swap == "zram";
  const int64_t usual = get_phys_pages() / (zram ? 1 : 2) * getpagesize();
  const int64_t size = settings.swap_mb != 0 ? settings.swap_mb << 20 : usual;
  DSEC_LET(const std::string path,
           zram ? MakeZram(changes, size) : MakeSwapFile(data_dir + kSwapFile, size));
  DSEC_TRY(RunProgram({"mkswap", path}));
  constexpr int kPriority = 100;  // Ahead of the host's own.
  DSEC_TRY(Sys(swapon(path.c_str(), SWAP_FLAG_PREFER | kPriority), "swap to", path));
  log::Info("swap_started", {{"path", path}, {"bytes", size}});
  return changes.Add("swapping", 1);
}

Result<> StopSwapping(const std::string& path) {
  if (access(path.c_str(), F_OK) != 0 || swapoff(path.c_str()) == 0 || errno == EINVAL) return {};
  return SystemFailure("stop swapping to", path);
}

Result<> ReleaseZram(int64_t number, bool added) {
  if (access(ZramFolder(number).c_str(), F_OK) != 0) return {};
  DSEC_TRY(StopSwapping(ZramDevice(number)));
  return added ? Set(kZramControl, "hot_remove", number) : Set(ZramFolder(number), "reset", 1);
}

Result<> StartMerging(const MemorySettings& settings, HostChanges& changes) {
  constexpr int64_t kScansASecond = 50;
  const std::array<int64_t, kKsmFiles.size()> values = {
      std::max<int64_t>(settings.merge_pages_per_second / kScansASecond, 1), 1000 / kScansASecond,
      1};
  for (size_t i = 0; const char* file : kKsmFiles) {
    // What another server has set is not ours to restore, or it would outlast both.
    const int64_t wanted = values.at(i++);
    const int64_t present = NumberIn(kKsm, file);
    if (present == wanted) continue;
    if (!changes.Find(file)) DSEC_TRY(changes.Add(file, present));
    DSEC_TRY(Set(kKsm, file, wanted));
  }
  return {};
}

}  // namespace

Result<> SetUpHostMemory(const std::string& data_dir, const MemorySettings& settings) {
  DSEC_LET(HostChanges changes, HostChanges::Load(data_dir));
  if (settings.swap != "host" && !changes.Find("swapping")) {
    if (const Result<> started = StartSwap(data_dir, settings, changes); !started) {
      log::IfFailed("undo a half-made swap", RestoreHostMemory(data_dir));
      return Fail(Code::kHostUnsupported,
                  fmt::format("memory.swap is \"{}\": {}", settings.swap, started.error().message));
    }
  }
  if (!settings.merge) return {};
  const Result<> possible = CheckMerging();
  log::IfFailed("merge identical pages", possible);
  return possible ? StartMerging(settings, changes) : Ok();
}

Result<> RestoreHostMemory(const std::string& data_dir) {
  DSEC_LET(const HostChanges changes, HostChanges::Load(data_dir));
  for (const char* file : kKsmFiles) {
    if (const auto earlier = changes.Find(file)) DSEC_TRY(Set(kKsm, file, *earlier));
  }
  if (const auto number = changes.Find("zram")) {
    DSEC_TRY(ReleaseZram(*number, changes.Find("zram_added").has_value()));
  }
  DSEC_TRY(StopSwapping(data_dir + kSwapFile));
  for (const char* name : {kSwapFile, kChangesFile})
    DSEC_TRY(RemoveTree(AT_FDCWD, data_dir + name));
  return {};
}

Result<> CheckMerging() {
  if (prctl(jail::kGetMemoryMerge, 0, 0, 0, 0) >= 0) return {};
  return Fail(Code::kHostUnsupported, "the kernel cannot merge all of a process's pages");
}

int64_t StoredInZram(const std::string& data_dir) {
  const Result<HostChanges> changes = HostChanges::Load(data_dir);
  const std::optional<int64_t> number = changes ? changes->Find("zram") : std::nullopt;
  if (!number) return 0;
  // The third figure is the memory in use, with the allocator's waste.
  const std::string text = Get(ZramFolder(*number), "mm_stat").value_or("");
  std::vector<std::string_view> figures = Split(text, ' ');
  std::erase(figures, "");
  return figures.size() > 2 ? ParseInt(figures[2]).value_or(0) : 0;
}

int64_t SavedByMerging() { return NumberIn(kKsm, "pages_sharing") * getpagesize(); }

}  // namespace dsec::container
