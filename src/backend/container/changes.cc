#include "backend/container/changes.h"

#include <dirent.h>
#include <fmt/format.h>
#include <linux/limits.h>

#include <algorithm>
#include <memory>
#include <ranges>

#include "base/files.h"
#include "base/text.h"

namespace dsec::container {
namespace {

using jail::ReadXattrs;
using jail::Xattrs;

constexpr const char* kRedirect = "trusted.overlay.redirect";

// A socket means nothing without its process, but it still hides what lay beneath it.
bool IsGone(const struct stat& status) { return IsWhiteout(status) || S_ISSOCK(status.st_mode); }

std::string XattrOf(const Xattrs& xattrs, const char* name) {
  const auto found = xattrs.find(name);
  return found == xattrs.end() ? "" : found->second;
}

}  // namespace

Failure LayerFailure(const Error& error) {
  if (error.system_error != EIO && error.system_error != ENOTCONN) return Fail(error);
  return Fail(Code::kLayerUnavailable, "a layer could not be read: " + error.message);
}

Result<Fd> Changes::Open(int layer, const std::string& path, int flags) const {
  return OpenBeneath(layer == kUpper ? upper_.Get() : lower_.Root(layer), path, flags);
}

std::vector<std::string> Changes::Children() const {
  std::vector<std::string> names;
  for (const Name& name : trail_.back().names | std::views::reverse) {
    struct stat status{};
    const Result<Fd> file = Open(name.layer, SourceOf(trail_.back(), name), O_PATH);
    const bool gone = file && fstat(file->Get(), &status) == 0 && IsGone(status);
    if (!gone) names.push_back(name.text);
  }
  return names;
}

std::string Changes::SourceOf(const Directory& parent, const Name& name) {
  return (name.layer == kUpper ? parent.prefix : parent.lower_prefix.value_or("")) + name.text;
}

Result<> Changes::ReadNames(int folder, int layer, std::vector<Name>& names) {
  DSEC_LET(Fd readable, OpenDir(folder, "."));
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(fdopendir(readable.Get()), closedir);
  if (!stream) return SystemFailure("list");
  readable.Release();
  for (errno = 0; const dirent* entry = readdir(stream.get()); errno = 0) {
    const std::string_view name = entry->d_name;
    if (name == "." || name == "..") continue;
    cut_short_ = ++names_read_ > overlay_.most_names;
    if (cut_short_) return {};
    names.push_back({std::string(name), layer});
  }
  return errno == 0 ? Ok() : SystemFailure("list");
}

Result<> Changes::Enter(Directory directory, bool in_upper) {
  std::vector<int> layers;
  if (directory.lower_prefix && !directory.merges) {
    DSEC_LET(layers, lower_.LayersOf(*directory.lower_prefix));
  }
  if (in_upper) layers.insert(layers.begin(), kUpper);
  std::vector<Name>& names = directory.names;
  for (const int layer : layers) {
    DSEC_LET(const Fd opened,
             Open(layer, layer == kUpper ? directory.prefix : *directory.lower_prefix,
                  O_PATH | O_DIRECTORY));
    DSEC_TRY(ReadNames(opened.Get(), layer, names));
  }
  std::ranges::stable_sort(names, std::greater(), &Name::text);
  const auto repeats = std::ranges::unique(names, {}, &Name::text);
  names.erase(repeats.begin(), repeats.end());
  trail_.push_back(std::move(directory));
  return {};
}

Result<> Changes::Descend(Change& change, const std::string& name) {
  const Directory& parent = trail_.back();
  Directory child{.prefix = change.path + "/"};
  const std::string redirect = XattrOf(change.xattrs, kRedirect);
  // LayersOf minds the marks in the layers.
  if (change.from_layer || XattrOf(change.xattrs, kOpaqueXattr) != "y") {
    if (redirect.starts_with('/')) {
      child.lower_prefix = redirect.substr(1) + "/";
    } else if (parent.lower_prefix) {
      child.lower_prefix = *parent.lower_prefix + (redirect.empty() ? name : redirect) + "/";
    }
  }
  child.merges = parent.merges && child.lower_prefix == child.prefix;
  change.whole = !child.merges;
  change.opaque = parent.merges && !child.merges;
  return Enter(std::move(child), !change.from_layer);
}

Result<std::optional<Change>> Changes::Visit(const Name& name) {
  const Directory& parent = trail_.back();
  Change change{.path = parent.prefix + name.text, .from_layer = name.layer != kUpper};
  const std::string source = SourceOf(parent, name);
  if (overlay_.left_out.contains(change.path) || overlay_.left_out.contains(source)) {
    return std::nullopt;
  }
  if (const std::string& top = overlay_.top;
      !top.empty() && !IsWithin(change.path, top) && !IsWithin(top, change.path)) {
    return std::nullopt;
  }
  if (change.path.size() >= PATH_MAX) {
    return Fail(Code::kLimitExceeded,
                fmt::format("an image cannot hold a path of more than {} bytes", PATH_MAX));
  }
  // Most entries are files, and opening each a second time would add a fifth to a carry.
  Fd readable = name.layer == kUpper && overlay_.open_files
                    ? Open(kUpper, source, O_RDONLY | O_NONBLOCK).value_or(Fd())
                    : Fd();
  const bool is_open = static_cast<bool>(readable);
  DSEC_LET(Fd file, is_open ? std::move(readable) : Open(name.layer, source, O_PATH));
  struct stat& status = change.status;
  DSEC_TRY(Sys(fstat(file.Get(), &status), "examine"));
  if (IsGone(status)) {
    if (!parent.merges) return std::nullopt;
    status = {};
    status.st_mode = S_IFCHR;
    return change;
  }
  if (overlay_.fold_hard_links && !S_ISDIR(status.st_mode) && status.st_nlink > 1) {
    const auto [first, added] = linked_.try_emplace({name.layer, status.st_ino}, change.path);
    if (!added) {
      change.hard_link = first->second;
      return change;
    }
  }
  if (!overlay_.open_files && !S_ISDIR(status.st_mode)) return change;
  DSEC_LET(change.xattrs, ReadXattrs(file.Get()));
  if (S_ISDIR(status.st_mode)) {
    DSEC_TRY(Descend(change, name.text));
  } else if (S_ISLNK(status.st_mode)) {
    DSEC_LET(change.symlink, TargetOf(file.Get()));
  } else if (S_ISREG(status.st_mode)) {
    DSEC_LET(change.content,
             is_open ? std::move(file) : OpenAt(AT_FDCWD, PathOf(file.Get()), O_RDONLY));
  }
  std::erase_if(change.xattrs,
                [](const auto& xattr) { return xattr.first.starts_with("trusted."); });
  return change;
}

Result<std::optional<Change>> Changes::Next() {
  if (!upper_) {
    DSEC_LET(upper_, OpenDir(AT_FDCWD, overlay_.upper));
    DSEC_LET(lower_, LayerStack::Open(overlay_.lower));
    DSEC_TRY(Enter({.lower_prefix = "", .merges = true}, true));
  }
  while (!trail_.empty()) {
    std::vector<Name>& names = trail_.back().names;
    if (names.empty()) {
      trail_.pop_back();
      continue;
    }
    const Name name = std::move(names.back());
    names.pop_back();
    place_ = trail_.back().prefix + name.text;
    Result<std::optional<Change>> change = Visit(name);
    if (!change) return name.layer == kUpper ? Fail(change.error()) : LayerFailure(change.error());
    if (*change) return change;
  }
  return std::nullopt;
}

}  // namespace dsec::container
