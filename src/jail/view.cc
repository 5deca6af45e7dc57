#include "jail/view.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/files.h"
#include "base/text.h"
#include "jail/cgroups.h"

namespace dsec::jail {
namespace {

// Each describes only the sandbox's own namespaces, or is needed by ps and by libc.
constexpr std::array kHarmless =
    std::to_array<std::string_view>({"filesystems", "sys", "sysvipc", "uptime", "version"});

std::string MemoryInfo(int64_t bytes) {
  std::string text;
  for (const char* name : {"MemTotal:", "MemFree:", "MemAvailable:"}) {
    text += fmt::format("{:<16}{:>8} kB\n", name, bytes / 1024);
  }
  for (const char* name : {"Buffers:", "Cached:", "SwapCached:", "Active:", "Inactive:",
                           "SwapTotal:", "SwapFree:", "Shmem:", "Slab:", "SReclaimable:"}) {
    text += fmt::format("{:<16}{:>8} kB\n", name, 0);
  }
  return text;
}

// Programs count cores from these lines, so they must describe the sandbox's.
std::string Processor(std::string_view model, int index, int count) {
  std::string text = fmt::format("processor\t: {}\n", index);
  for (const std::string_view line : Split(model, '\n')) {
    const std::string_view label = Split(line, ':').front();
    const std::string_view name = Trim(label);
    if (name == "core id" || name == "apicid" || name == "initial apicid") {
      text += fmt::format("{}: {}\n", label, index);
    } else if (name == "cpu cores" || name == "siblings") {
      text += fmt::format("{}: {}\n", label, count);
    } else {
      text.append(line).append("\n");
    }
  }
  return text + "\n";
}

}  // namespace

Result<View> View::OfHost() {
  View view;
  DSEC_LET(const auto names, ListDir(AT_FDCWD, "/proc"));
  for (const std::string& name : names) {
    struct stat status{};
    if (ParseInt(name) || std::ranges::count(kHarmless, name) != 0) continue;
    DSEC_TRY(Sys(lstat(("/proc/" + name).c_str(), &status), "examine /proc/" + name));
    // What only the host's root may open needs no cover.
    if (S_ISLNK(status.st_mode) || (status.st_mode & S_IRWXO) == 0) continue;
    view.hidden_.push_back(S_ISDIR(status.st_mode) ? name + "/" : name);
  }
  DSEC_LET(const std::string processors, ReadFile(AT_FDCWD, "/proc/cpuinfo"));
  const size_t start = processors.find('\n') + 1;
  view.processor_ = processors.substr(start, processors.find("\n\n") - start);
  DSEC_LET(view.possible_cpus_, ReadFile(AT_FDCWD, "/sys/devices/system/cpu/possible"));
  DSEC_LET(const std::string statistics, ReadFile(AT_FDCWD, "/proc/stat"));
  view.boot_time_ = NumberAfter(statistics, "btime").value_or(0);
  return view;
}

Files NetworkFiles() {
  return {
      {"/etc/hostname", fmt::format("{}\n", kHostName)},
      {"/etc/hosts", fmt::format("127.0.0.1\tlocalhost\n127.0.1.1\t{}\n"
                                 "::1\tlocalhost ip6-localhost ip6-loopback\n",
                                 kHostName)},
      // The relay answers there. Without network rules there is no route, and a look-up fails at
      // once.
      {"/etc/resolv.conf", "nameserver 198.18.0.1\n"},
  };
}

Files View::FilesFor(const Resources& resources) const {
  const int cpus = static_cast<int>(std::ceil(resources.cpus));
  std::string processors;
  std::string statistics = "cpu  0 0 0 1 0 0 0 0 0 0\n";
  for (int cpu = 0; cpu < cpus; ++cpu) {
    processors += Processor(processor_, cpu, cpus);
    statistics += fmt::format("cpu{} 0 0 0 1 0 0 0 0 0 0\n", cpu);
  }
  statistics += fmt::format(
      "intr 0\nctxt 0\nbtime {}\nprocesses 1\nprocs_running 1\nprocs_blocked 0\nsoftirq 0\n",
      boot_time_);
  const std::string online = cpus == 1 ? "0\n" : fmt::format("0-{}\n", cpus - 1);
  Files files = {
      {"/proc/cpuinfo", processors},
      {"/proc/loadavg", "0.00 0.00 0.00 1/1 1\n"},
      {"/proc/meminfo", MemoryInfo(resources.memory)},
      {"/proc/stat", statistics},
      {"/sys/devices/system/cpu/online", online},
      {"/sys/devices/system/cpu/present", online},
      // The host's: allocators size their per-CPU tables by it, and index them by the real CPU.
      {"/sys/devices/system/cpu/possible", possible_cpus_},
      {"/sys/fs/cgroup/cpu.max", fmt::format("{} {}\n", CpuQuota(resources.cpus), kCpuPeriod)},
      {"/sys/fs/cgroup/memory.max", fmt::format("{}\n", resources.memory)},
  };
  files.merge(NetworkFiles());
  return files;
}

}  // namespace dsec::jail
