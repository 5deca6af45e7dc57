#include "backend/vm/kernels.h"

#include <algorithm>
#include <cstring>

#include "backend/vm/cache.h"
#include "base/files.h"
#include "base/log.h"
#include "base/subprocess.h"
#include "base/text.h"

namespace dsec::vm {
namespace {

constexpr std::string_view kImagePrefix = "vmlinuz-";
constexpr int64_t kKeptKernels = 1 << 30;

// The newest of the flavour that `names` has, or else the newest.
std::string Choose(std::vector<std::string> names, Flavour flavour) {
  const auto suits = [&](const std::string& name) {
    return (name.find("-cloud") != std::string::npos) == (flavour == Flavour::kMicro);
  };
  const auto worse = [&](const std::string& one, const std::string& other) {
    return suits(one) != suits(other) ? suits(other) : strverscmp(one.c_str(), other.c_str()) < 0;
  };
  return names.empty() ? "" : *std::ranges::max_element(names, worse);
}

Result<Kernel> KernelIn(const std::string& root, Flavour flavour) {
  DSEC_LET(std::vector<std::string> names, ListDir(AT_FDCWD, root + "/boot"));
  std::erase_if(names, [](const std::string& name) { return !name.starts_with(kImagePrefix); });
  if (names.empty()) return Fail(Code::kHostUnsupported, root + "/boot has no kernel");
  return Kernel{root, Choose(names, flavour).substr(kImagePrefix.size())};
}

// The package that the flavour's general one stands for today.
Result<std::string> CurrentPackage(Flavour flavour) {
  const std::string general =
      flavour == Flavour::kMicro ? "linux-image-cloud-amd64" : "linux-image-amd64";
  DSEC_LET(const std::string listing,
           RunProgram({"env", "LC_ALL=C", "apt-cache", "depends", general}));
  for (const std::string_view line : Split(listing, '\n')) {
    if (Trim(line).starts_with("Depends: linux-image-"))
      return std::string(Split(Trim(line), ' ').back());
  }
  return Fail(Code::kHostUnsupported, "apt does not know " + general + "; run `apt-get update`");
}

// Unpacked, not installed: the host's own kernels stay as they are.
Result<> Download(const std::string& package, Flavour flavour, const std::string& folder) {
  log::Info("downloading_kernel", {{"package", package}});
  DSEC_TRY(RunProgram({"env", "-C", folder, "apt-get", "-q", "-o", "APT::Sandbox::User=root",
                       "download", package}));
  DSEC_LET(const std::vector<std::string> files, ListDir(AT_FDCWD, folder));
  for (const std::string& file : files) {
    const std::string path = std::string(folder).append("/").append(file);
    DSEC_TRY(RunProgram({"dpkg-deb", "--extract", path, folder}));
    DSEC_TRY(RemoveTree(AT_FDCWD, path));
  }
  // Newer packages have only /usr/lib.
  const std::string lib = folder + "/lib";
  if (access(lib.c_str(), F_OK) != 0) DSEC_TRY(Sys(symlink("usr/lib", lib.c_str()), "link", lib));
  DSEC_LET(const Kernel kernel, KernelIn(folder, flavour));
  DSEC_TRY(RunProgram({"depmod", "--basedir", folder, kernel.version}));
  return {};
}

Result<Kernel> FromApt(Flavour flavour, const std::string& folder) {
  DSEC_LET(const std::string package, CurrentPackage(flavour));
  const std::string root = folder + "/" + package;
  DSEC_TRY(EnsureEntry(
      root, [&](const std::string& draft) { return Download(package, flavour, draft); }));
  return KernelIn(root, flavour);
}

}  // namespace

Result<Kernel> FindKernel(Flavour flavour, const std::string& chosen, const std::string& cache) {
  if (!chosen.empty()) {
    Result<Kernel> kernel = KernelIn(chosen, flavour);
    if (kernel) return kernel;
    return Fail(Code::kHostUnsupported, "vm.kernels: " + kernel.error().message);
  }
  const std::string folder =
      cache + (flavour == Flavour::kMicro ? "/kernels/micro" : "/kernels/full");
  Result<Kernel> current = FromApt(flavour, folder);
  if (current) {
    log::IfFailed("remove old kernels", TrimEntries(folder, kKeptKernels));
    return current;
  }
  std::vector<std::string> earlier = ListDir(AT_FDCWD, folder).value_or(std::vector<std::string>());
  std::erase_if(earlier, [](const std::string& name) { return !name.ends_with("amd64"); });
  if (!earlier.empty()) return KernelIn(folder + "/" + Choose(earlier, flavour), flavour);
  return Fail(Code::kHostUnsupported,
              "there is no kernel for virtual machines, and vm.kernels names none: " +
                  current.error().message);
}

Result<std::vector<std::string>> DriversOf(const Kernel& kernel, Flavour flavour) {
  std::vector<std::string> command = {"modprobe",     "--config",       "/dev/null",
                                      "--dirname",    kernel.root,      "--set-version",
                                      kernel.version, "--show-depends", "--all"};
  const auto want = [&](std::string_view names) {
    for (const std::string_view name : Split(names, ' ')) command.emplace_back(name);
  };
  want("crc32c_generic pvpanic_pci virtio_pci virtio_console virtio_blk virtio_net virtio_balloon");
  want("virtio_pmem nd_pmem ext4 erofs overlay");
  // An image has no udev to load the mouse's.
  if (flavour == Flavour::kFull) want("xhci_pci usbhid hid_generic evdev");
  DSEC_LET(const std::string listing, RunProgram(command));
  std::vector<std::string> files;
  for (const std::string_view line : Split(listing, '\n')) {
    constexpr std::string_view kVerb = "insmod ";
    if (!line.starts_with(kVerb)) continue;
    const std::string file(Trim(line.substr(kVerb.size())));
    if (std::ranges::count(files, file) == 0) files.push_back(file);
  }
  return files;
}

}  // namespace dsec::vm
