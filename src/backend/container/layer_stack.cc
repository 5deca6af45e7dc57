#include "backend/container/layer_stack.h"

#include <linux/limits.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/files.h"
#include "base/text.h"
#include "jail/xattrs.h"

namespace dsec::container {
namespace {

bool IsAbsence(const Error& error) {
  const int reason = error.system_error;
  return reason == ENOENT || reason == ENOTDIR || reason == ELOOP || reason == ENAMETOOLONG;
}

// Puts a path's names on a stack, the first one last.
void PushNames(std::string_view path, std::vector<std::string>& pending) {
  const std::vector<std::string_view> names = Split(path, '/');
  for (auto name = names.rbegin(); name != names.rend(); ++name) {
    if (!name->empty() && *name != ".") pending.emplace_back(*name);
  }
}

}  // namespace

Result<std::string> TargetOf(int link) {
  std::array<char, PATH_MAX> target{};
  const ssize_t size = readlinkat(link, "", target.data(), target.size());
  DSEC_TRY(Sys(size, "read a link"));
  return std::string(target.data(), size);
}

Result<LayerStack> LayerStack::Open(const std::vector<std::string>& folders) {
  LayerStack stack;
  for (const std::string& folder : folders) {
    DSEC_LET(stack.roots_.emplace_back(), OpenDir(AT_FDCWD, folder));
  }
  return stack;
}

Result<std::vector<int>> LayerStack::LayersOf(const std::string& directory) const {
  std::vector<int> layers;
  for (int layer = static_cast<int>(roots_.size()) - 1; layer >= 0; --layer) {
    Fd reached;
    bool hides = false;
    bool found = true;
    for (const std::string_view name : Split(directory, '/')) {
      if (name.empty()) continue;
      auto next = OpenAt(reached ? reached.Get() : Root(layer), std::string(name),
                         O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
      if (!next) {
        if (!IsAbsence(next.error())) return Fail(next.error());
        hides |= next.error().system_error != ENOENT;
        found = false;
        break;
      }
      reached = std::move(*next);
      DSEC_LET(jail::Xattrs xattrs, jail::ReadXattrs(reached.Get()));
      hides |= xattrs[kOpaqueXattr] == "y";
    }
    if (found) layers.push_back(layer);
    if (hides) break;
  }
  return layers;
}

Result<std::optional<LayerStack::Entry>> LayerStack::Find(const std::string& path) const {
  DSEC_LET(const std::vector<int> layers, LayersOf(Above(path)));
  for (const int layer : layers) {
    Result<Fd> file = OpenBeneath(Root(layer), path, O_PATH);
    if (!file && IsAbsence(file.error())) continue;
    if (!file) return Fail(file.error());
    Entry entry{std::move(*file)};
    DSEC_TRY(Sys(fstat(entry.file.Get(), &entry.status), "examine"));
    if (IsWhiteout(entry.status)) break;
    return entry;
  }
  return std::nullopt;
}

Result<std::vector<std::string>> LayerStack::List(const std::string& directory) const {
  DSEC_LET(const std::vector<int> layers, LayersOf(directory));
  std::map<std::string, bool> shown;
  for (const int layer : layers) {
    DSEC_LET(const Fd opened, OpenBeneath(Root(layer), directory, O_PATH | O_DIRECTORY));
    DSEC_LET(const std::vector<std::string> listed, ListDir(opened.Get(), "."));
    for (const std::string& name : listed) {
      struct stat status{};
      DSEC_TRY(Sys(fstatat(opened.Get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW), "examine"));
      shown.try_emplace(name, !IsWhiteout(status));
    }
  }
  std::vector<std::string> names;
  for (const auto& [name, visible] : shown) {
    if (visible) names.push_back(name);
  }
  return names;
}

Result<LayerStack::Route> LayerStack::Follow(std::string_view path) const {
  Memo memo;
  return Follow(path, memo);
}

Result<LayerStack::Route> LayerStack::Follow(std::string_view path, Memo& memo) const {
  constexpr size_t kMostLinks = 40;   // As in Linux.
  constexpr size_t kMostSteps = 512;  // Bounds the work that one link can cause.
  Route route;
  std::vector<std::string> pending;
  PushNames(path, pending);
  while (!pending.empty() && !route.loops) {
    const std::string name = std::move(pending.back());
    pending.pop_back();
    if (name == "..") {
      route.end = Above(route.end);
      continue;
    }
    const std::string next = route.steps.emplace_back(Beneath(route.end, name));
    std::optional<Entry> entry;
    memo.work += 1 + (std::ssize(next) / 256);
    if (!memo.no_links.contains(next)) {
      memo.work += std::ranges::count(next, '/') + (std::ssize(next) / 16);
      DSEC_LET(entry, Find(next));
    }
    if (entry && S_ISLNK(entry->status.st_mode)) {
      DSEC_LET(const std::string target, TargetOf(entry->file.Get()));
      route.links.push_back(next);
      if (target.starts_with('/')) route.end.clear();
      PushNames(target, pending);
    } else {
      memo.no_links.insert(next);
      route.end = next;
    }
    route.loops = route.links.size() > kMostLinks || route.steps.size() > kMostSteps;
  }
  return route;
}

}  // namespace dsec::container
