#pragma once

#include <array>
#include <string>
#include <utility>
#include <vector>

#include "jail/spawner.h"
#include "jail/view.h"

// The server's side of building a jail; confine.cc is the other. All of it blocks.
namespace dsec::jail {

// In the order of Slot, up to kCgroup.
using Namespaces = std::array<Fd, kCgroup + 1>;

// `cgroup` becomes the root of the cgroup namespace, and is empty again on return.
Result<Namespaces> OpenNamespaces(Spawner& spawner, const Identity& identity, int cgroup);

// A first process in its namespaces, with its disk, /dev and /proc, waiting for an image. It ends
// if this is dropped.
class Jail {
 public:
  struct Parts {
    Identity identity;
    Namespaces namespaces;
    int cgroup = -1;
    std::string disk;
    std::string_view filter;  // On top of the spawner's, which must have one.
    std::vector<std::string> hidden;
    Files
        files;  // A guess at the launch's. It must have those in /proc, and no path that it lacks.
    int program = -1;
    // The program finds these from descriptor 3 on, and their names as its arguments.
    std::vector<std::pair<std::string_view, Fd>> descriptors;
    std::string_view notices;  // The name of one more, on which it answers forbidden calls.
    // Both as far as the kernel can.
    bool own_core = false;  // Nothing else runs on the other threads of a core that it uses.
    bool merge = false;     // Its identical pages may be merged with anybody's.
  };

  static Result<Jail> Prepare(Spawner& spawner, Parts parts);

  // `layers` are mount points, lowest first. Returns once the program has closed its standard
  // error. Layers that are not `owned` belong to nobody inside, and may be on any file system.
  Result<> Launch(const std::vector<std::string>& layers, const Files& files, int64_t memory,
                  bool owned) &&;
  // Fails unless the file system at `path` can hold layers that are `owned`.
  Result<> CheckOwnable(const std::string& path) const;

 private:
  Jail(Fd socket, Fd user_namespace, Files files)
      : socket_(std::move(socket)),
        user_namespace_(std::move(user_namespace)),
        files_(std::move(files)) {}

  Fd socket_;
  Fd user_namespace_;
  Files files_;  // Written already.
};

}  // namespace dsec::jail
