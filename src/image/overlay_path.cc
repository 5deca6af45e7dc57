#include "image/overlay_path.h"

#include <linux/limits.h>

#include <algorithm>

#include "base/text.h"
#include "image/refusal.h"

namespace dsec::image {
namespace {

constexpr int kMaxLinks = 40;  // As in the kernel.

Failure LeavesRoot() { return Invalid("the path leaves the root"); }

// Extends `trail` along `names`. Returns the file that stopped it at the last name, if one did.
Result<const Node*> Walk(Trail& trail, std::span<const std::string_view> names) {
  Names pending(names.rbegin(), names.rend());
  size_t own_names = pending.size();  // Those of `pending` that came from no link.
  for (int links = 0; !pending.empty();) {
    const bool from_link = pending.size() > own_names;
    const std::string_view name = pending.back();
    pending.pop_back();
    own_names = std::min(own_names, pending.size());
    if (name.empty() || name == ".") continue;
    if (name == "..") {
      if (trail.size() == 1) return LeavesRoot();
      trail.pop_back();
      continue;
    }
    const Node* node = trail.back().Visible(name).get();
    if (node == nullptr && from_link) {
      return Invalid("the path leaves the root, or follows a link to " + Quoted(name) +
                     ", which is not in the image");
    }
    if (node == nullptr || node->IsDirectory()) {
      if (trail.size() > kMaxDepth) return Invalid("the path is too deep, past 2048 levels");
      trail.push_back(trail.back().Enter(name));
    } else if (node->IsSymlink()) {
      if (++links > kMaxLinks) return Invalid("the path runs through too many links, more than 40");
      if (node->attributes.target.starts_with('/')) trail.resize(1);
      const Names target = Split(node->attributes.target, '/');
      pending.insert(pending.end(), target.rbegin(), target.rend());
    } else if (pending.empty()) {
      return node;
    } else {
      return Invalid(Quoted(name) + " on the path is not a directory");
    }
  }
  return nullptr;
}

}  // namespace

Result<Names> SplitPath(std::string_view path) {
  if (path.empty()) return Invalid("the path is empty");
  Names names;
  for (const std::string_view name : Split(path, '/')) {
    if (name.size() > NAME_MAX) return Invalid("a name on the path is longer than 255 bytes");
    if (name == "..") {
      if (names.empty()) return LeavesRoot();
      names.pop_back();
    } else if (!name.empty() && name != ".") {
      names.push_back(name);
    }
  }
  return names;
}

std::shared_ptr<Node> Directory::Visible(std::string_view child) const {
  auto node = upper != nullptr ? upper->Child(child) : nullptr;
  if (!node && lower != nullptr) node = lower->Child(child);
  return node && !node->IsWhiteout() ? node : nullptr;
}

Directory Directory::Enter(std::string_view child) const {
  Directory next{std::string(child)};
  if (const auto above = upper != nullptr ? upper->Child(child) : nullptr) {
    if (above->IsDirectory()) next.upper = above.get();
    if (!above->IsDirectory() || above->opaque) return next;
  }
  const auto below = lower != nullptr ? lower->Child(child) : nullptr;
  if (below && below->IsDirectory()) next.lower = below.get();
  return next;
}

Result<Trail> WalkTo(const Directory& root, std::span<const std::string_view> names) {
  Trail trail{root};
  DSEC_LET(const Node* file, Walk(trail, names));
  if (file != nullptr) return Invalid(Quoted(names.back()) + " on the path is not a directory");
  return trail;
}

const Node* Find(const Node& root, std::string_view path) {
  Trail trail{{.lower = &root}};
  const auto file = Walk(trail, Split(path, '/'));
  if (!file) return nullptr;
  return *file != nullptr ? *file : trail.back().lower;
}

}  // namespace dsec::image
