#pragma once

#include <sys/stat.h>

#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "base/fd.h"

namespace dsec::container {

inline constexpr const char* kOpaqueXattr = "trusted.overlay.opaque";

inline bool IsWhiteout(const struct stat& status) {
  return S_ISCHR(status.st_mode) && status.st_rdev == 0;
}

// `link` is an O_PATH descriptor.
Result<std::string> TargetOf(int link);

// Folders without redirects, read as overlayfs would show them stacked. Paths have no leading "/".
// Blocks.
class LayerStack {
 public:
  struct Entry {
    Fd file;  // O_PATH.
    struct stat status{};
  };
  // The way that a path takes. What does not exist is taken for a directory.
  struct Route {
    std::string end;
    std::vector<std::string> links;
    std::vector<std::string> steps;  // Every place on the way, links included.
    bool loops = false;
  };

  // For following many paths.
  struct Memo {
    std::unordered_set<std::string> no_links;
    int64_t work = 0;  // In about the time that opening one name takes.
  };

  // Lowest first.
  static Result<LayerStack> Open(const std::vector<std::string>& folders);

  int Root(int layer) const { return roots_.at(layer).Get(); }
  // The layers that make up a directory, highest first.
  Result<std::vector<int>> LayersOf(const std::string& directory) const;

  // Neither follows a link.
  Result<std::optional<Entry>> Find(const std::string& path) const;
  Result<std::vector<std::string>> List(const std::string& directory) const;

  Result<Route> Follow(std::string_view path) const;
  Result<Route> Follow(std::string_view path, Memo& memo) const;

 private:
  std::vector<Fd> roots_;
};

// Where the root is "".
inline std::string Beneath(const std::string& directory, std::string_view name) {
  return directory.empty() ? std::string(name) : directory + "/" + std::string(name);
}
inline std::string Above(const std::string& path) {
  return path.substr(0, path.find('/') == std::string::npos ? 0 : path.rfind('/'));
}

}  // namespace dsec::container
