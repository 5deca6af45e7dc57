#include "machine/agent/boot.h"

#include <arpa/inet.h>
#include <glob.h>
#include <linux/random.h>
#include <net/if.h>
#include <net/route.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <array>
#include <bit>

#include "base/clock.h"
#include "base/files.h"
#include "base/text.h"
#include "jail/confine.h"
#include "jail/view.h"
#include "jail/workshop.h"
#include "machine/protocol.h"

namespace dsec::machine {
namespace {

std::vector<std::string> Matches(const std::string& pattern) {
  glob_t found{};
  glob(pattern.c_str(), 0, nullptr, &found);
  std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

// Their names give the order.
Result<> LoadDrivers() {
  constexpr int kCompressed = 4;
  for (const std::string& path : Matches("/drivers/*")) {
    DSEC_LET(const Fd file, OpenAt(AT_FDCWD, path, O_RDONLY));
    // One for hardware that this machine lacks answers ENODEV.
    if (syscall(SYS_finit_module, file.Get(), "", path.ends_with(".ko") ? 0 : kCompressed) != 0 &&
        errno != ENODEV) {
      return SystemFailure("load", path);
    }
  }
  return RemoveTree(AT_FDCWD, "/drivers");
}

sockaddr AddressOf(const char* text) {
  const sockaddr_in address{.sin_family = AF_INET, .sin_addr = {inet_addr(text)}};
  return std::bit_cast<sockaddr>(address);
}

// QEMU's own network, which turns packets into connections from within the jail.
Result<> RaiseNetwork() {
  DSEC_TRY(jail::RaiseLoopback());
  DSEC_TRY(AwaitPath("/sys/class/net/eth0"));
  DSEC_LET(const Fd handle, SysFd(socket(AF_INET, SOCK_DGRAM, 0), "open a socket"));
  ifreq request{.ifr_ifrn = {"eth0"}};
  request.ifr_addr = AddressOf(kOwnAddress);
  DSEC_TRY(Sys(ioctl(handle.Get(), SIOCSIFADDR, &request), "take an address"));
  request.ifr_netmask = AddressOf(kNetmask);
  DSEC_TRY(Sys(ioctl(handle.Get(), SIOCSIFNETMASK, &request), "set the netmask"));
  request.ifr_flags = IFF_UP | IFF_RUNNING | IFF_BROADCAST;
  DSEC_TRY(Sys(ioctl(handle.Get(), SIOCSIFFLAGS, &request), "bring up the network"));
  rtentry route{.rt_dst = AddressOf("0.0.0.0"),
                .rt_gateway = AddressOf(kGateway),
                .rt_genmask = AddressOf("0.0.0.0"),
                .rt_flags = RTF_UP | RTF_GATEWAY};
  return Sys(ioctl(handle.Get(), SIOCADDRT, &route), "add a route");
}

}  // namespace

Result<std::string> AwaitPath(const std::string& pattern) {
  constexpr double kPatience = 60;
  const double deadline = SteadyTime() + kPatience;
  for (useconds_t pause = 2000; SteadyTime() < deadline; pause = std::min(pause * 3 / 2, 20'000U)) {
    if (const auto paths = Matches(pattern); !paths.empty()) return paths.front();
    usleep(pause);
  }
  return Fail(Code::kInternal, "no device came at " + pattern);
}

Result<> Boot() {
  for (const auto& [type, target] :
       {std::pair{"devtmpfs", "/dev"}, std::pair{"proc", "/proc"}, std::pair{"sysfs", "/sys"},
        std::pair{"cgroup2", "/sys/fs/cgroup"}, std::pair{"devpts", "/dev/pts"}}) {
    DSEC_TRY(MakeDir(AT_FDCWD, target, 0755));
    DSEC_TRY(jail::Mount(type, target, 0,
                         type == std::string("devpts") ? "ptmxmode=0666,mode=0620,gid=5" : ""));
  }
  DSEC_TRY(LoadDrivers());
  DSEC_TRY(Sys(sethostname(jail::kHostName.data(), jail::kHostName.size()), "set the host name"));
  DSEC_TRY(WriteFile(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0"));
  // Or a large request would be refused where a container's is granted, and then killed for its
  // use.
  DSEC_TRY(WriteFile(AT_FDCWD, "/proc/sys/vm/overcommit_memory", "1"));
  return RaiseNetwork();
}

Result<Fd> OpenLine() {
  constexpr double kPatience = 60;
  const double deadline = SteadyTime() + kPatience;
  for (; SteadyTime() < deadline; usleep(5000)) {
    for (const std::string& path : Matches("/sys/class/virtio-ports/*/name")) {
      if (Trim(ReadFile(AT_FDCWD, path).value_or("")) != kLineName) continue;
      return OpenAt(AT_FDCWD, "/dev/" + std::string(Split(ParentOf(path), '/').back()), O_RDWR);
    }
  }
  return Fail(Code::kUnsupported, "this is not a machine of dsec's: it has no port for the agent");
}

Result<> Refresh(const Message& wake, const Fd& pool) {
  const int64_t micros = wake.Int(Part::kTime);
  const timespec now{micros / 1'000'000, micros % 1'000'000 * 1000};
  DSEC_TRY(Sys(clock_settime(CLOCK_REALTIME, &now), "set the time"));
  struct {
    int bits;
    int size;
    std::array<char, kEntropySize> bytes;
  } seed{kEntropySize * 8, kEntropySize, {}};
  wake.View(Part::kEntropy).copy(seed.bytes.data(), seed.bytes.size());
  DSEC_TRY(Sys(ioctl(pool.Get(), RNDADDENTROPY, &seed), "add entropy"));
  return Sys(ioctl(pool.Get(), RNDRESEEDCRNG), "reseed");
}

}  // namespace dsec::machine
