#include "backend/vm/kit.h"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <filesystem>
#include <map>

#include "backend/vm/cache.h"
#include "base/files.h"
#include "base/log.h"
#include "base/sha256.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "machine/protocol.h"

namespace dsec {
std::string_view AgentProgram();
std::string_view ShimLibrary();
}  // namespace dsec

namespace dsec::vm {
namespace {

namespace fs = std::filesystem;

// The host's file for each path in a new root.
using Contents = std::map<std::string, std::string>;

constexpr std::string_view kKitFormat = "dsec kit 1";
constexpr const char* kQemuName = "qemu-system-x86_64";
constexpr int64_t kKeptKits = 1536L << 20;

Result<Contents> ProgramAt(const std::string& place, const std::string& name) {
  DSEC_LET(const std::string program, FindProgram(name));
  DSEC_LET(const std::string listing, RunProgram({"ldd", program}));
  Contents contents = {{place, program}};
  for (const std::string_view line : Split(listing, '\n')) {
    for (const std::string_view word : Split(Trim(line), ' ')) {
      if (word.starts_with('/')) contents.emplace(word, word);
    }
  }
  return contents;
}

// Distributions keep them in different places. One may be built in.
void AddIfFound(Contents& contents, const std::string& name,
                const std::vector<std::string_view>& folders) {
  for (const std::string_view folder : folders) {
    const std::string path = fmt::format("{}/{}", folder, name);
    if (access(path.c_str(), R_OK) == 0)
      contents.emplace(fmt::format("{}/{}", Kit::kFirmware, name), path);
  }
}

Result<Contents> QemuFiles() {
  DSEC_LET(Contents contents, ProgramAt(Kit::kQemu, kQemuName));
  DSEC_LET(const std::string folders, RunProgram({kQemuName, "-L", "help"}));
  for (const char* name :
       {"bios-256k.bin", "linuxboot_dma.bin", "kvmvapic.bin", "vgabios-stdvga.bin"}) {
    AddIfFound(contents, name, Split(Trim(folders), '\n'));
  }
  AddIfFound(contents, "accel-tcg-x86_64.so",
             {"/usr/lib/x86_64-linux-gnu/qemu", "/usr/lib64/qemu", "/usr/lib/qemu"});
  return contents;
}

Result<> CopyInto(const std::string& root, const Contents& contents) {
  for (const auto& [place, source] : contents) {
    const std::string target = root + place;
    DSEC_TRY(MakeDirs(AT_FDCWD, ParentOf(target), 0755));
    std::error_code error;
    fs::copy_file(source, target, error);
    if (!error) fs::permissions(target, static_cast<fs::perms>(0755), error);
    if (error) return Fail(Code::kInternal, fmt::format("copy {}: {}", source, error.message()));
  }
  return {};
}

Result<> WriteInitrd(const std::string& path, const Kernel& kernel, Flavour flavour) {
  const std::unique_ptr<archive, decltype(&archive_write_free)> cpio(archive_write_new(),
                                                                     archive_write_free);
  const auto check = [&](bool sound) {
    return sound ? Ok()
                 : Fail(Code::kInternal,
                        fmt::format("write {}: {}", path, archive_error_string(cpio.get())));
  };
  const auto add = [&](const std::string& name, mode_t type, std::string_view bytes) {
    const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> entry(archive_entry_new(),
                                                                              archive_entry_free);
    archive_entry_set_pathname(entry.get(), name.c_str());
    archive_entry_set_mode(entry.get(), type | 0755);
    archive_entry_set_size(entry.get(), std::ssize(bytes));
    return check(archive_write_header(cpio.get(), entry.get()) == ARCHIVE_OK &&
                 archive_write_data(cpio.get(), bytes.data(), bytes.size()) == std::ssize(bytes));
  };
  DSEC_TRY(check(archive_write_set_format_cpio_newc(cpio.get()) == ARCHIVE_OK &&
                 archive_write_open_filename(cpio.get(), path.c_str()) == ARCHIVE_OK));
  DSEC_TRY(add("init", S_IFREG, AgentProgram()));
  DSEC_TRY(add("drivers", S_IFDIR, ""));
  DSEC_LET(const std::vector<std::string> drivers, DriversOf(kernel, flavour));
  for (int order = 0; const std::string& driver : drivers) {
    DSEC_LET(const std::string bytes, ReadFile(AT_FDCWD, driver));
    DSEC_TRY(
        add(fmt::format("drivers/{:03}-{}", order++, Split(driver, '/').back()), S_IFREG, bytes));
  }
  return check(archive_write_close(cpio.get()) == ARCHIVE_OK);
}

// layer/ goes beneath the image. The rest is a root in which the kernel can run modprobe.
Result<> WriteModules(const std::string& path, const Kernel& kernel, const Contents& modprobe) {
  const std::string tree = path + ".tree";
  const std::string modules = tree + "/layer/usr/lib/modules";
  DSEC_TRY(CopyInto(tree, modprobe));
  for (const std::string& folder : {modules, tree + "/lib"})
    DSEC_TRY(MakeDirs(AT_FDCWD, folder, 0755));
  DSEC_TRY(RunProgram({"cp", "--archive", "--reflink=auto", kernel.Modules(), modules}));
  DSEC_TRY(Sys(symlink("../layer/usr/lib/modules", (tree + "/lib/modules").c_str()),
               "link the modules"));
  DSEC_TRY(RunProgram(
      {"mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-N", "30000", "-d", tree, path, "2G"}));
  return RemoveTree(AT_FDCWD, tree);
}

// A system on its own disk runs the agent from this.
Result<> WriteAgentDisk(const std::string& path) {
  constexpr size_t kBlock = 4096;
  std::string bytes(AgentProgram());
  bytes.resize((bytes.size() + kBlock - 1) / kBlock * kBlock);
  return WriteFile(AT_FDCWD, path, bytes);
}

Result<std::string> NameFor(Flavour flavour, const std::vector<const Contents*>& inputs) {
  Sha256 hash;
  hash.Update(fmt::format("{} {}\n", kKitFormat, static_cast<int>(flavour)));
  hash.Update(AgentProgram());
  hash.Update(ShimLibrary());
  for (const Contents* contents : inputs) {
    for (const auto& [place, source] : *contents) {
      struct stat status{};
      DSEC_TRY(Sys(stat(source.c_str(), &status), "examine", source));
      hash.Update(fmt::format("{} {} {} {}\n", place, source, status.st_size, status.st_mtime));
    }
  }
  return Hex(hash.Finish()).substr(0, 16);
}

}  // namespace

Result<> CheckTools() {
  for (const char* name : {kQemuName, "qemu-img", "mke2fs", "modprobe"})
    DSEC_TRY(FindProgram(name));
  return {};
}

Result<Kit> PrepareKit(Flavour flavour, const VmSettings& settings, const std::string& cache) {
  DSEC_TRY(CheckTools());
  DSEC_LET(Contents root, QemuFiles());
  Kernel kernel;
  Contents modprobe;
  if (flavour != Flavour::kOwnSystem) {
    DSEC_LET(kernel, FindKernel(flavour, settings.kernels, cache));
    root[Kit::kKernel] = kernel.Image();
  }
  if (flavour == Flavour::kFull) {
    DSEC_LET(modprobe, ProgramAt("/sbin/modprobe", "modprobe"));
  }
  DSEC_LET(const std::string name, NameFor(flavour, {&root, &modprobe}));
  Kit kit{cache + "/kits/" + name};
  DSEC_TRY(EnsureEntry(kit.folder, [&](const std::string& folder) -> Result<> {
    const Kit draft{folder};
    DSEC_TRY(CopyInto(draft.Root(), root));
    DSEC_TRY(WriteFile(AT_FDCWD, draft.Root().append(machine::kShimPath), ShimLibrary()));
    if (flavour == Flavour::kOwnSystem) return WriteAgentDisk(draft.Extras());
    DSEC_TRY(WriteInitrd(draft.Root() + Kit::kInitrd, kernel, flavour));
    return flavour == Flavour::kFull ? WriteModules(draft.Extras(), kernel, modprobe) : Ok();
  }));
  DSEC_LET(kit.hold, HoldEntry(kit.folder));
  log::IfFailed("remove old kits", TrimEntries(ParentOf(kit.folder), kKeptKits));
  return kit;
}

}  // namespace dsec::vm
