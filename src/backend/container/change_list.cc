#include "backend/container/change_list.h"

#include <algorithm>

#include "base/clock.h"
#include "base/text.h"

namespace dsec::container {
namespace {

constexpr double kLongestWalk = 2;
constexpr size_t kMostNamesWalked = 100'000;
constexpr size_t kMostPathBytes = 4 << 20;

FileType TypeOfMode(mode_t mode) {
  if (S_ISREG(mode)) return FileType::kFile;
  if (S_ISDIR(mode)) return FileType::kDirectory;
  return S_ISLNK(mode) ? FileType::kSymlink : FileType::kOther;
}

// The workload removed or replaced it after its name was read.
bool HasVanished(const Error& error) {
  const int reason = error.system_error;
  return reason == ENOENT || reason == ENOTDIR || reason == ELOOP;
}

class ChangeLister {
 public:
  ChangeLister(Overlay overlay, LayerStack clean, const ChangeQuery& query)
      : top_(overlay.top),
        changes_(std::move(overlay)),
        clean_(std::move(clean)),
        limit_(query.limit) {}

  Result<FileChanges> Run() {
    while (!IsSpent()) {
      const Result<std::optional<Change>> next = changes_.Next();
      if (next && !*next) break;
      if (next) {
        const Result<> visited = Visit(**next);
        if (!visited) return LayerFailure(visited.error());
      } else if (next.error().code == Code::kLimitExceeded) {
        list_.truncated = true;
      } else if (!HasVanished(next.error())) {
        return Fail(next.error());
      }
    }
    list_.truncated |= spent_ || changes_.WasCutShort();
    std::ranges::sort(list_.changes, {}, &FileChange::path);
    return std::move(list_);
  }

 private:
  bool IsSpent() { return spent_ |= SteadyTime() > deadline_; }

  void Add(const std::string& path, FileChange::Kind kind, const struct stat& status) {
    if (!IsWithin(path, top_)) return;
    path_bytes_ += path.size();
    spent_ |= list_.changes.size() == limit_ || path_bytes_ > kMostPathBytes;
    if (spent_) return;
    const bool has_size = kind != FileChange::Kind::kRemoved && !S_ISDIR(status.st_mode);
    list_.changes.push_back(
        {"/" + path, kind, TypeOfMode(status.st_mode), has_size ? status.st_size : 0});
  }

  Result<> Visit(const Change& change) {
    using enum FileChange::Kind;
    const std::string& path = change.path;
    const struct stat& now = change.status;
    DSEC_LET(const auto clean, clean_.Find(path));
    if (!clean) {
      if (!IsWhiteout(now)) Add(path, kAdded, now);
      return {};
    }
    const struct stat& before = clean->status;
    if (IsWhiteout(now)) {
      Add(path, kRemoved, before);
      return {};
    }
    // A directory is also here for the sake of what is in it. A file's times prove nothing.
    if (!S_ISDIR(now.st_mode) || now.st_mode != before.st_mode || now.st_uid != before.st_uid ||
        now.st_gid != before.st_gid) {
      Add(path, kModified, now);
    }
    return change.whole && S_ISDIR(before.st_mode) ? AddHidden(path) : Ok();
  }

  // What the layers have in a directory that was made anew.
  Result<> AddHidden(const std::string& directory) {
    if (changes_.WasCutShort()) return {};
    const std::vector<std::string> present = changes_.Children();
    DSEC_LET(const std::vector<std::string> names, clean_.List(directory));
    for (const std::string& name : names) {
      if (std::ranges::binary_search(present, name) || IsSpent()) continue;
      const std::string path = Beneath(directory, name);
      DSEC_LET(const auto clean, clean_.Find(path));
      if (clean) Add(path, FileChange::Kind::kRemoved, clean->status);
    }
    return {};
  }

  std::string top_;
  Changes changes_;
  LayerStack clean_;
  size_t limit_;
  const double deadline_ = SteadyTime() + kLongestWalk;
  size_t path_bytes_ = 0;
  bool spent_ = false;
  FileChanges list_;
};

}  // namespace

Result<FileChanges> ListChanges(Overlay overlay, const ChangeQuery& query) {
  overlay.fold_hard_links = false;
  overlay.open_files = false;
  overlay.most_names = kMostNamesWalked;
  for (const std::string_view name : Split(query.path, '/')) {
    if (!name.empty() && name != ".") overlay.top = Beneath(overlay.top, name);
  }
  Result<LayerStack> clean = LayerStack::Open(overlay.lower);
  if (!clean) return LayerFailure(clean.error());
  return ChangeLister(std::move(overlay), std::move(*clean), query).Run();
}

}  // namespace dsec::container
