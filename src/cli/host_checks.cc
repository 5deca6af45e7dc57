#include "cli/host_checks.h"

#include <fmt/format.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <cstdlib>
#include <future>
#include <thread>

#include "backend/container/cells.h"
#include "backend/container/host_memory.h"
#include "backend/vm/foundry.h"
#include "base/files.h"
#include "base/log.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "egress/steering.h"
#include "jail/confine.h"
#include "jail/mounts.h"
#include "store/layout.h"
#include "store/object_store.h"

namespace dsec::cli {
namespace {

using Status = HostCheck::Status;

HostCheck Judge(std::string name, const Result<std::string>& outcome, std::string remedy,
                Status otherwise = Status::kFailed) {
  if (outcome) return {std::move(name), Status::kOk, *outcome};
  return {std::move(name), otherwise, outcome.error().message, std::move(remedy)};
}

Failure Lacking(std::string what) { return Fail(Code::kHostUnsupported, std::move(what)); }

Result<std::string> Root() {
  if (geteuid() != 0) return Lacking("not root, so the checks that need it are left out");
  return "running as root";
}

Result<std::string> CgroupLayout() {
  DSEC_LET(const jail::CgroupPaths paths, jail::CgroupsOf(getpid()));
  return fmt::format(
      "{}; sandboxes go {}", paths.Hybrid() ? "hybrid v1 and v2" : "v2",
      jail::UnderSystemd() ? "in a systemd scope of their own" : "beneath the server's own cgroup");
}

// Asking for a file system also loads its module.
Result<std::string> FileSystem(const char* type) {
  DSEC_TRY(SysFd(fsopen(type, FSOPEN_CLOEXEC), "use the file system", type));
  return "in the kernel";
}

Result<std::string> LoopDevices() {
  DSEC_TRY(OpenAt(AT_FDCWD, "/dev/loop-control", O_RDWR));
  return "available";
}

Result<std::string> Fuse() {
  DSEC_TRY(OpenAt(AT_FDCWD, "/dev/fuse", O_RDWR));
  return FileSystem("fuse");
}

// Writes nothing.
Result<std::string> ExamineStore(const Settings& settings) {
  DSEC_LET(const auto objects, store::OpenObjectStore(settings.store, settings.server.data_dir));
  const std::string& location = objects->Location();
  DSEC_LET(const auto format, objects->Get(store::kFormatKey, 1 << 20));
  if (format == store::kFormat) return location + " answers";
  if (format) return Lacking(location + " is in a format that this version of dsec cannot read");
  if (!settings.store.location.empty() && location.starts_with('/')) {
    DSEC_TRY(OpenDir(AT_FDCWD, ParentOf(location)));
  }
  return location + " is no store yet; the server makes one if the place is empty";
}

// On a thread that may be left behind, since a call on a dead mount never returns.
Result<std::string> SharedStore(const Settings& settings) {
  constexpr std::chrono::seconds kPatience(45);
  std::packaged_task<Result<std::string>()> task([settings] { return ExamineStore(settings); });
  auto outcome = task.get_future();
  std::thread(std::move(task)).detach();
  if (outcome.wait_for(kPatience) == std::future_status::ready) return outcome.get();
  return Lacking("the store does not answer");
}

Result<std::string> Pressure() {
  if (ReadFile(AT_FDCWD, "/proc/pressure/cpu")) return "stalls are measured";
  return Lacking(
      "stalls are not measured, so a timeout on a crowded node counts as the workload's");
}

Result<std::string> Swap(const MemorySettings& settings) {
  if (settings.swap != "host") {
    DSEC_TRY(FindProgram("mkswap"));
    if (settings.swap == "file") return "the server sets up a swap file";
    const bool has_zram = access("/sys/class/zram-control", F_OK) == 0 ||
                          RunProgram({"modprobe", "--dry-run", "zram"});
    if (has_zram) return "the server sets up zram";
    return Lacking("memory.swap is \"zram\", and the kernel has no zram");
  }
  struct sysinfo host{};
  DSEC_TRY(Sys(sysinfo(&host), "ask about swap"));
  if (host.totalswap > 0) return fmt::format("{} MiB", (host.totalswap * host.mem_unit) >> 20);
  return Lacking("there is none, so paused and idle sandboxes keep their processes' memory");
}

Result<std::string> Merging(const MemorySettings& settings) {
  if (!settings.merge) return "off; memory.merge turns it on";
  DSEC_TRY(container::CheckMerging());
  return "identical pages of sandboxes are merged";
}

Result<std::string> CoreScheduling() {
  uint64_t cookie = 0;
  if (prctl(PR_SCHED_CORE, PR_SCHED_CORE_GET, 0, PR_SCHED_CORE_SCOPE_THREAD, &cookie) == 0) {
    return "a latency sandbox shares no core";
  }
  if (Trim(ReadFile(AT_FDCWD, "/sys/devices/system/cpu/smt/active").value_or("")) != "1") {
    return "not needed: each core has one thread";
  }
  return Lacking("a latency sandbox may share a core with a busy one");
}

// A workload can lower its limit on core dumps to 0, which the kernel ignores for a helper.
Result<std::string> CoreDumps() {
  const std::string pattern = ReadFile(AT_FDCWD, "/proc/sys/kernel/core_pattern").value_or("");
  if (!pattern.starts_with('|') && !pattern.starts_with('@')) return "none leaves a sandbox";
  return Lacking("a sandbox can send core dumps to the host's helper: " +
                 std::string(Trim(pattern)));
}

int64_t Sysctl(const std::string& path) {
  return ParseInt(Trim(ReadFile(AT_FDCWD, "/proc/sys/" + path).value_or(""))).value_or(0);
}

HostCheck Shared(std::string name, int64_t limit, int64_t wanted, std::string_view unit,
                 std::string remedy) {
  if (limit >= wanted) return {std::move(name), Status::kOk, fmt::format("{} {}", limit, unit)};
  return {std::move(name), Status::kWarning,
          fmt::format("{} {}, where {} are advised", limit, unit, wanted), std::move(remedy)};
}

std::string ExistingParent(std::string path) {
  while (access(path.c_str(), F_OK) != 0 && path != ParentOf(path)) path = ParentOf(path);
  return path;
}

std::vector<HostCheck> SharedResources(const Settings& settings) {
  const int64_t sandboxes = settings.node.max_sandboxes;
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  struct statvfs disk{};
  statvfs(ExistingParent(settings.server.data_dir).c_str(), &disk);
  return {
      Shared("tasks", container::HostTaskLimit(), 3 * sandboxes, "for the whole host",
             "raise kernel.pid_max and kernel.threads-max, or lower node.max_sandboxes"),
      Shared("terminals", container::HostTerminalLimit(), 1024, "for all sandboxes",
             "raise kernel.pty.max"),
      Shared("inotify", Sysctl("fs/inotify/max_user_instances"), 128, "instances for each sandbox",
             "raise fs.inotify.max_user_instances"),
      Shared("descriptors", static_cast<int64_t>(std::min<rlim_t>(files.rlim_max, INT32_MAX)),
             4 * settings.server.max_requests, "for the server",
             "raise the hard limit (ulimit -Hn, or LimitNOFILE= in the service)"),
      Shared("disk pool", static_cast<int64_t>((disk.f_bavail * disk.f_frsize) >> 20),
             std::max(settings.node.pool_mb, settings.sandbox.limits.disk_mb),
             "MiB free for images and all sandboxes' files", "choose a larger --data-dir"),
  };
}

Result<> LaunchIn(const std::string& scratch, Settings settings, bool try_kvm) {
  settings.node.pool_mb = 256;
  DSEC_LET(const auto cells, container::Cells::Open(scratch, settings, {}));
  DSEC_LET(container::Cell cell, cells->Prepare());
  const std::string name = cell.name;
  DSEC_TRY(cells->Launch(std::move(cell), {}, {1, 64 << 20, 64 << 20, 16}, {}));
  if (!cells->Alive(name)) return Lacking("the guest did not stay alive");
  if (!try_kvm) return {};
  const Result<Accelerator> tried = vm::Foundry(*cells, settings).ChooseAccelerator();
  if (!tried) log::IfFailed("try KVM", Fail(tried.error()));
  return {};
}

// On a thread, so that the new namespace goes with it.
Result<std::string> TrialSteering() {
  const auto trial = []() -> Result<std::string> {
    DSEC_TRY(Sys(unshare(CLONE_NEWNET), "make a network namespace"));
    DSEC_TRY(jail::RaiseLoopback());
    DSEC_LET(const Fd space, OpenAt(AT_FDCWD, "/proc/thread-self/ns/net", O_RDONLY));
    DSEC_TRY(egress::OpenOutlets(space.Get()));
    return "connections can be steered to the relay";
  };
  return std::async(std::launch::async, trial).get();
}

Result<std::string> TrialSandbox(const Settings& settings, bool try_kvm) {
  DSEC_TRY(jail::EnterPrivateMounts());
  std::string scratch = ExistingParent(settings.server.data_dir) + "/dsec-doctor-XXXXXX";
  if (mkdtemp(scratch.data()) == nullptr) return SystemFailure("make", scratch);
  const Result<> launched = LaunchIn(scratch, settings, try_kvm);
  DSEC_TRY(container::Cells::Destroy(scratch));
  for (const char* name : {"/pool", "/memory"}) umount2((scratch + name).c_str(), MNT_DETACH);
  DSEC_TRY(RemoveTree(AT_FDCWD, scratch));
  DSEC_TRY(Result<>(launched));
  return "started with its namespaces, limits, disk and seccomp filter";
}

Result<std::string> MachineTools() {
  DSEC_TRY(vm::CheckTools());
  return "QEMU and its helpers are installed";
}

HostCheck Acceleration(const Settings& settings) {
  const std::optional<Accelerator> known = vm::Foundry::KnownAccelerator(settings);
  if (!known) {
    return {"accelerator", Status::kWarning,
            "/dev/kvm opens, but no machine has been booted under it yet",
            "run `dsec doctor --try-kvm`, or let the first virtual machine try"};
  }
  const std::string detail = known->name + ": " + known->reason;
  if (known->name == "kvm") return {"accelerator", Status::kOk, detail};
  return {"accelerator", Status::kWarning, detail,
          "virtual machines are several times faster on a host with KVM"};
}

}  // namespace

std::vector<HostCheck> CheckHost(const Settings& settings, bool try_kvm) {
  std::vector<HostCheck> findings = {
      Judge("root", Root(), "run it with sudo; only the server needs root"),
      Judge("cgroups", CgroupLayout(), "mount cgroup v2 with the cpu, memory and pids controllers"),

      Judge("mkfs.btrfs", FindProgram("mkfs.btrfs"), "install btrfs-progs"),
      Judge("pressure", Pressure(), "boot with psi=1", Status::kWarning),
      Judge("swap", Swap(settings.memory), R"(set memory.swap to "zram" or "file", or add swap)",
            settings.memory.swap == "host" ? Status::kWarning : Status::kFailed),
      Judge("page merging", Merging(settings.memory), "use Linux 6.7 or newer, with CONFIG_KSM",
            Status::kWarning),
      Judge("core scheduling", CoreScheduling(), "use a kernel with CONFIG_SCHED_CORE",
            Status::kWarning),
      Judge("core dumps", CoreDumps(), "sysctl kernel.core_pattern=core", Status::kWarning),
  };
  std::ranges::move(SharedResources(settings), std::back_inserter(findings));
  if (!Root()) return findings;
  for (const char* type : {"overlay", "erofs", "btrfs"}) {
    findings.push_back(Judge(type, FileSystem(type), fmt::format("use a kernel with {}", type)));
  }
  findings.push_back(
      Judge("loop devices", LoopDevices(), "modprobe loop; in a container, make it privileged"));
  findings.push_back(Judge("fuse", Fuse(), "modprobe fuse; in a container, pass /dev/fuse in"));
  if (std::ranges::count(findings, Status::kFailed, &HostCheck::status) == 0) {
    findings.push_back(
        Judge("trial sandbox", TrialSandbox(settings, try_kvm),
              "dsec needs Linux 6.1 or newer, user namespaces, and the host's real root"));
  }
  findings.push_back(Judge("virtual machines", MachineTools(),
                           "install qemu-system-x86, qemu-utils, e2fsprogs and kmod",
                           Status::kWarning));
  findings.push_back(Acceleration(settings));
  findings.push_back(Judge("network rules", TrialSteering(), "use a kernel with CONFIG_BPF_SYSCALL",
                           Status::kWarning));
  findings.push_back(Judge("store", SharedStore(settings),
                           "mount it, or check --store, store.s3_endpoint and the AWS_ variables"));
  return findings;
}

}  // namespace dsec::cli
