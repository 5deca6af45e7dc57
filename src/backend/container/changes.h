#pragma once

#include <sys/stat.h>

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "backend/container/layer_stack.h"
#include "jail/xattrs.h"

namespace dsec::container {

// The directories of an overlay. If `upper` still changes, a path that has gone is an error, after
// which a walk can go on.
struct Overlay {
  std::string upper;
  std::vector<std::string> lower;  // Lowest first.
  std::set<std::string> left_out;  // Paths without the leading "/", and all beneath them.
  bool fold_hard_links = true;     // Else each name comes with its content.
  bool open_files = true;          // Else only directories are, and no file has content or xattrs.
  size_t most_names = SIZE_MAX;    // To read from all directories together.
  std::string top;                 // If set, only what leads to this path, and what is beneath it.
};

// One entry of a layer, in overlayfs's form: a deletion is the character device 0:0.
struct Change {
  std::string path;  // Without the leading "/".
  struct stat status{};
  bool opaque = false;
  bool whole = false;  // A directory that is opaque, or within one that is.
  jail::Xattrs xattrs;
  std::string symlink;
  std::string hard_link;  // An earlier entry's path.
  Fd content;             // Of a regular file that is not a hard link.
  bool from_layer = false;
};

// Lists an upper directory as a layer that needs no redirects: a renamed directory comes as an
// opaque one, with all that it showed. Parents come first, and names are sorted. The upper
// directory is the workload's, so no link is followed and no open waits. Its mount must refuse
// devices. Blocks.
class Changes {
 public:
  explicit Changes(Overlay overlay) : overlay_(std::move(overlay)) {}

  // Empty at the end.
  Result<std::optional<Change>> Next();
  // The path of what Next last returned or failed at.
  const std::string& Place() const { return place_; }

  // Whether names were left unread for Overlay::most_names.
  bool WasCutShort() const { return cut_short_; }

  // Both are for a directory that Next has just returned. The names are sorted.
  std::vector<std::string> Children() const;
  void SkipChildren() { trail_.pop_back(); }

 private:
  static constexpr int kUpper = -1;

  struct Name {
    std::string text;
    int layer = kUpper;  // The highest that has it.
  };
  struct Directory {
    std::string prefix;                       // Its path, with a "/" at the end unless empty.
    std::optional<std::string> lower_prefix;  // The same in the layers; unset if it hides them.
    bool merges = false;      // In the new layer too it lies over `lower_prefix`, left unlisted.
    std::vector<Name> names;  // Still to come, the next one last.
  };

  Result<Fd> Open(int layer, const std::string& path, int flags) const;
  static std::string SourceOf(const Directory& parent, const Name& name);
  Result<> ReadNames(int folder, int layer, std::vector<Name>& names);
  Result<> Enter(Directory directory, bool in_upper);
  Result<> Descend(Change& change, const std::string& name);
  Result<std::optional<Change>> Visit(const Name& name);

  Overlay overlay_;
  Fd upper_;
  LayerStack lower_;
  std::string place_;
  size_t names_read_ = 0;
  bool cut_short_ = false;
  std::vector<Directory> trail_;
  std::map<std::pair<int, ino_t>, std::string> linked_;
};

// For a failed read of a layer, which is never the workload's doing.
Failure LayerFailure(const Error& error);

}  // namespace dsec::container
