// What is unpacked into a real file system: a machine's stream of files, and a download's tar.
// These need root.

#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <array>
#include <filesystem>
#include <functional>
#include <map>

#include "archives.h"
#include "base/files.h"
#include "base/text.h"
#include "cli/archive/unpack.h"
#include "jail/tree_stream.h"
#include "jail/xattrs.h"
#include "target.h"

namespace dsec::fuzz {
namespace {

namespace fs = std::filesystem;

// A small file system in memory. It is "/" while input is unpacked, so a path that gets out of its
// folder still does not reach the host.
class Yard {
 public:
  Yard() {
    Require(unshare(CLONE_NEWNS) == 0 &&
                mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0 &&
                mount("yard", kPlace, "tmpfs", MS_NODEV | MS_NOSUID, "size=8m") == 0,
            "this target runs as root");
    for (const char* folder : {"first", "second", "outside", "proc/self/fd"})
      fs::create_directories(At(folder));
    Require(WriteFile(AT_FDCWD, At("outside/file"), "old") &&
                mount("/proc/self/fd", At("proc/self/fd").c_str(), nullptr, MS_BIND, nullptr) == 0,
            "the yard can be made");
  }

  static std::string At(const char* name) { return fs::path(kPlace) / name; }

  // Empties the folder `name`, and has `unpack` fill it.
  Result<> Fill(const char* name, const std::function<Result<>(int folder)>& unpack) const {
    const Fd folder = OpenDir(AT_FDCWD, At(name)).value();
    const std::vector<std::string> old = ListDir(folder.Get(), ".").value();
    for (const std::string& each : old)
      Require(RemoveTree(folder.Get(), each).has_value(), "the yard can be cleared");
    const std::string before = Surroundings();
    // The working directory stays outside, and is the way back.
    Require(chroot(kPlace) == 0, "the yard can be entered");
    Result<> result = unpack(folder.Get());
    Require(chroot(way_back_.c_str()) == 0, "the yard can be left");
    Require(Surroundings() == before, "nothing outside the folder changes");
    return result;
  }

 private:
  static constexpr const char* kPlace = "/dev/shm";  // Covered only in our own namespace.

  static std::string Surroundings() {
    std::string facts;
    for (const char* name : {".", "outside", "outside/file"}) {
      struct stat is{};
      lstat(At(name).c_str(), &is);
      for (const int64_t number :
           std::initializer_list<int64_t>{is.st_mode, is.st_uid, static_cast<int64_t>(is.st_nlink),
                                          is.st_size, is.st_ctim.tv_sec, is.st_ctim.tv_nsec}) {
        facts += std::to_string(number) + " ";
      }
    }
    return facts;
  }

  std::string way_back_ = fs::path("/").lexically_relative(fs::current_path());
};

const Yard& TheYard() {
  static const Yard kYard;
  return kYard;
}

void ForEachIn(const std::string& folder,
               const std::function<void(const fs::path&, const struct stat&)>& visit) {
  for (const fs::path& path : fs::recursive_directory_iterator(folder)) {
    struct stat status{};
    Require(lstat(path.c_str(), &status) == 0, "what was made can be examined");
    visit(path, status);
  }
}

std::string StreamOf(const std::string& folder) {
  const Fd stream = FileWith("");
  Require(jail::WriteTree(OpenDir(AT_FDCWD, folder)->Get(), stream.Get()).has_value(),
          "a tree can be written");
  return ReadAt(stream.Get(), 0, lseek(stream.Get(), 0, SEEK_CUR)).value();
}

bool Unstreamed(std::string_view bytes, const char* name) {
  const Fd stream = FileWith(bytes);
  lseek(stream.Get(), 0, SEEK_SET);
  return TheYard()
      .Fill(name, [&](int folder) { return jail::ReadTree(stream.Get(), folder); })
      .has_value();
}

void CheckTreeStream(std::string_view input) {
  const bool whole = Unstreamed(input, "first");
  ForEachIn(Yard::At("first"), [](const fs::path& path, const struct stat& status) {
    Require(!S_ISBLK(status.st_mode) && status.st_rdev == 0, "no device is made");
    const jail::Xattrs xattrs =
        jail::ReadXattrs(OpenAt(AT_FDCWD, path, O_PATH | O_NOFOLLOW)->Get()).value();
    for (const auto& [name, value] : xattrs) {
      const bool redirect = name == "trusted.overlay.redirect" &&
                            ("/" + value + "/").find("/../") == std::string::npos;
      Require(!name.starts_with("trusted.") || redirect || name == "trusted.overlay.opaque" ||
                  (name == "trusted.overlay.origin" && value.empty()),
              "overlayfs gets no orders that a container could not give");
    }
  });
  if (!whole) return;
  // The first pass may drop what no honest machine sends, such as the mode of a deletion.
  Require(Unstreamed(StreamOf(Yard::At("first")), "second"), "a tree's own stream is taken");
  const auto listing = [](const char* name) {
    std::map<std::string, std::array<int64_t, 5>> facts;
    ForEachIn(Yard::At(name), [&](const fs::path& path, const struct stat& is) {
      auto& known = facts[path.lexically_relative(Yard::At(name))];
      if (!S_ISCHR(is.st_mode))
        known = {is.st_mode, is.st_uid, is.st_size, is.st_mtim.tv_sec,
                 static_cast<int64_t>(is.st_nlink)};
    });
    return facts;
  };
  Require(listing("first") == listing("second"), "a tree comes back");
}

// What only root can make is left out for others, who cannot run the target either.
std::string TreeSeed() {
  const fs::path top = fs::temp_directory_path() / ("dsec-" + RandomHex(8));
  fs::create_directories(top / "dddddddd");
  Require(WriteFile(AT_FDCWD, top / "dddddddd/file", "text").has_value(), "a seed can be made");
  fs::create_hard_link(top / "dddddddd/file", top / "hhhhhhhh");
  fs::create_symlink("../outside", top / "dddddddl");
  fs::create_symlink("/outside/file", top / "hhhhhhhl");
  mkfifo((top / "p").c_str(), 0600);
  mknod((top / "w").c_str(), S_IFCHR, 0);
  setxattr((top / "dddddddd").c_str(), "trusted.overlay.redirect", "/a/.b", 5, 0);
  setxattr((top / "dddddddd").c_str(), "trusted.overlay.origin", "", 0, 0);
  ForEachIn(top, [](const fs::path& path, const struct stat&) {
    const std::array<timespec, 2> never{};
    utimensat(AT_FDCWD, path.c_str(), never.data(), AT_SYMLINK_NOFOLLOW);
  });
  std::string stream = StreamOf(top);
  fs::remove_all(top);
  return stream;
}

void CheckDownload(std::string_view input) {
  std::string tar = WithChecksums(std::string(input));
  const cli::Reader source = [&]() -> Result<std::string> { return std::exchange(tar, {}); };
  const cli::SkipSink quiet = [](const std::string&) {};
  std::ignore =
      TheYard().Fill("first", [&](int folder) { return cli::Unpack(source, folder, quiet); });
  ForEachIn(Yard::At("first"), [](const fs::path&, const struct stat& status) {
    Require(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode) || S_ISLNK(status.st_mode),
            "only files, folders and links are made");
    Require((status.st_mode & (S_ISUID | S_ISGID)) == 0 && status.st_uid == geteuid(),
            "no file gives rights");
  });
}

std::vector<std::string> DownloadSeeds() {
  return {
      TarEntry("d", '5') + TarEntry("d/f", '0', "text") + TarEntry("h", '1', "", "d/f") +
          TarEntry("p", '6'),
      TarEntry("outside", '5') + TarEntry("l", '2', "", "../outside") +
          TarEntry("l/file", '0', "new"),
      TarEntry("l", '2', "", "/outside/file") + TarEntry("h", '1', "", "l") +
          TarEntry("h", '0', "new"),
      PaxEntry({"GNU.sparse.size=99999", "GNU.sparse.map=8192,4", "uid=1000"}) +
          TarEntry("sparse", '0', "text"),
  };
}

}  // namespace

std::vector<Target> TreeTargets() {
  return {
      {"tree_stream", CheckTreeStream, {TreeSeed()}},
      {"download", CheckDownload, DownloadSeeds()},
  };
}

}  // namespace dsec::fuzz
