#include "backend/container/carrier.h"

#include <fmt/core.h>

#include <algorithm>
#include <ctime>

#include "backend/container/carry_bounds.h"
#include "backend/container/upper_writer.h"
#include "base/files.h"
#include "base/text.h"

namespace dsec::container {
namespace {

using Entry = std::optional<LayerStack::Entry>;
using Guard = CarryBounds::Guard;
using Zone = CarryBounds::Zone;

constexpr int64_t kMostFindingsOfAKind = 100;

constexpr int64_t kMostEntriesOfALayer = 5000;
constexpr int64_t kMostBytesOfALayer = 32 << 20;

Failure Unsuited() { return Fail(Code::kUnsupported, "the changes do not suit a layer in memory"); }

bool IsDirectory(const Entry& entry) { return entry && S_ISDIR(entry->status.st_mode); }

Result<bool> HasSameContent(const Change& change, const LayerStack::Entry& clean) {
  constexpr off_t kPiece = 256 << 10;
  if (change.status.st_size != clean.status.st_size) return false;
  DSEC_LET(const Fd file, OpenAt(AT_FDCWD, PathOf(clean.file.Get()), O_RDONLY));
  for (off_t at = 0; at < clean.status.st_size; at += kPiece) {
    DSEC_LET(const std::string ours, ReadAt(change.content.Get(), at, kPiece));
    DSEC_LET(const std::string theirs, ReadAt(file.Get(), at, kPiece));
    if (ours != theirs) return false;
  }
  return true;
}

// Writing a file's own content again, as `git checkout` may, changes nothing.
Result<bool> Differs(const Change& change, const Entry& clean) {
  if (!clean || (change.status.st_mode & S_IFMT) != (clean->status.st_mode & S_IFMT)) return true;
  if (S_ISLNK(change.status.st_mode)) {
    DSEC_LET(const std::string target, TargetOf(clean->file.Get()));
    return target != change.symlink;
  }
  if (!S_ISREG(change.status.st_mode)) return false;
  DSEC_LET(const bool same, HasSameContent(change, *clean));
  return !same;
}

class Carrier {
 public:
  Carrier(Carry& rules, const CarrySites& sites, const LayerStack& clean, CarryBounds bounds,
          UpperWriter writer)
      : rules_(rules),
        sites_(sites),
        clean_(clean),
        bounds_(std::move(bounds)),
        writer_(std::move(writer)),
        changes_(sites.source) {}

  // Returns the number of entries.
  Result<int64_t> Run() {
    int64_t entries = 0;
    while (!sites_.source.upper.empty()) {
      DSEC_LET(std::optional<Change> change, changes_.Next());
      if (!change) break;
      if (++entries > kMostEntriesOfALayer && sites_.as_layer) return Unsuited();
      DSEC_TRY(S_ISDIR(change->status.st_mode) ? VisitDirectory(*change) : VisitFile(*change));
    }
    for (const std::string& path : rules_.emptied) DSEC_TRY(MakeEmpty(path.substr(1)));
    DSEC_TRY(PlaceLinks());
    // dsec lays files of its own there, over every layer.
    if (sites_.as_layer && writer_.Has("etc")) return Unsuited();
    DSEC_TRY(writer_.Finish());
    return entries;
  }

 private:
  void Report(const char* kind, const std::string& path, std::string detail) {
    if (++reported_[kind] > kMostFindingsOfAKind) return;
    rules_.findings.push_back({kind, "/" + path, std::move(detail)});
  }

  void ReportGuarded(Guard guard, const std::string& path, std::string_view deed) {
    Report(guard == Guard::kReserved ? "grader_path" : "protected_path", path,
           fmt::format("{}; not carried", deed));
  }

  bool IsUnwanted(const std::string& path) const {
    return std::ranges::count(rules_.unwanted, Split(path, '/').back()) != 0;
  }

  bool MayBeHook(const std::string& path) const {
    return rules_.may_be_hook && !bounds_.IsNamed(path) && rules_.may_be_hook("/" + path);
  }

  // True if the clean version stays.
  bool HoldBackHook(const std::string& path, Carry::Changed changed, std::string_view deed) {
    const std::string absolute = "/" + path;
    changed.path = absolute;
    changed.projects = bounds_.Projects();
    if (!rules_.is_hook(changed)) return false;
    const bool stays = rules_.restore_hooks || bounds_.ZoneOf(path) != Zone::kTaken;
    Report("hook", path, fmt::format("{}; {}", deed, stays ? "put back" : "carried as it is"));
    return stays;
  }

  Result<> VisitDirectory(const Change& change) {
    const std::string& path = change.path;
    const Guard guard = bounds_.GuardOf(path);
    const Zone zone = bounds_.ZoneOf(path);
    if ((zone == Zone::kOutside && guard == Guard::kNone) || IsUnwanted(path)) {
      changes_.SkipChildren();
      return {};
    }
    const bool kept = guard == Guard::kProtected || guard == Guard::kReserved;
    Entry clean;
    if (change.whole || zone != Zone::kTaken) {
      DSEC_LET(clean, clean_.Find(path));
    }
    if (clean && !IsDirectory(clean)) {
      if (kept) ReportGuarded(guard, path, "replaced by a folder");
      if (kept || (MayBeHook(path) && HoldBackHook(path, {}, "replaced by a folder"))) {
        changes_.SkipChildren();
        return {};
      }
    }
    if (!kept && zone == Zone::kOnTheWay && IsDirectory(clean)) {
      DSEC_TRY(AddCleanDirectory(path, *clean));
    } else if (!kept && zone != Zone::kOutside) {
      DSEC_TRY(writer_.AddDirectory(path, change.status, change.xattrs));
    }
    if (!change.whole || !IsDirectory(clean)) return {};
    const std::vector<std::string> present = changes_.Children();
    DSEC_LET(const std::vector<std::string> names, clean_.List(path));
    for (const std::string& name : names) {
      if (!std::ranges::binary_search(present, name)) DSEC_TRY(Delete(Beneath(path, name)));
    }
    return {};
  }

  Result<> AddCleanDirectory(const std::string& path, const LayerStack::Entry& clean) {
    DSEC_LET(jail::Xattrs xattrs, jail::ReadXattrs(clean.file.Get()));
    std::erase_if(xattrs, [](const auto& xattr) { return xattr.first.starts_with("trusted."); });
    return writer_.AddDirectory(path, clean.status, std::move(xattrs));
  }

  // NOLINTNEXTLINE(misc-no-recursion): no deeper than the clean layers.
  Result<> Delete(const std::string& path) {
    const Guard guard = bounds_.GuardOf(path);
    const Zone zone = bounds_.ZoneOf(path);
    if ((zone == Zone::kOutside && guard == Guard::kNone) || IsUnwanted(path)) return {};
    DSEC_LET(const Entry clean, clean_.Find(path));
    if (!clean) return {};
    if (guard == Guard::kProtected || guard == Guard::kReserved) {
      ReportGuarded(guard, path, "deleted");
      return {};
    }
    DSEC_LET(const bool holds_hook, IsDirectory(clean) ? HoldsHook(path) : false);
    if (IsDirectory(clean) && (guard == Guard::kAbove || zone == Zone::kOnTheWay || holds_hook)) {
      if (zone != Zone::kOutside) DSEC_TRY(AddCleanDirectory(path, *clean));
      DSEC_LET(const std::vector<std::string> names, clean_.List(path));
      for (const std::string& name : names) DSEC_TRY(Delete(Beneath(path, name)));
      return {};
    }
    if (zone != Zone::kTaken) return {};
    if (!IsDirectory(clean) && MayBeHook(path) && HoldBackHook(path, {}, "deleted")) return {};
    return writer_.AddDeletion(path);
  }

  Result<> VisitFile(Change& change) {
    const std::string& path = change.path;
    if (IsWhiteout(change.status)) return Delete(path);
    if (IsUnwanted(path)) return {};
    const Guard guard = bounds_.GuardOf(path);
    const Zone zone = bounds_.ZoneOf(path);
    if (guard == Guard::kAbove) {
      ReportGuarded(guard, path, "took the place of a folder that holds protected paths");
      return Delete(path);
    }
    if (guard != Guard::kNone) {
      DSEC_LET(const Entry clean, clean_.Find(path));
      DSEC_LET(const bool differs, Differs(change, clean));
      if (differs) ReportGuarded(guard, path, clean ? "changed" : "added");
      return {};
    }
    if (zone == Zone::kOnTheWay) {
      Report("link", path,
             "took the place of a folder above the paths that are taken; not carried");
      return Delete(path);
    }
    DSEC_LET(const bool held_back, HoldBack(change));
    if (held_back || zone == Zone::kOutside) return {};
    return Place(change);
  }

  Result<bool> HoldBack(const Change& change) {
    const bool link = S_ISLNK(change.status.st_mode);
    DSEC_LET(const bool replaces, rules_.restore_hooks ? IsInClean(change.path) : false);
    DSEC_LET(const bool hides, replaces ? HoldsHook(change.path) : false);
    if (hides) {
      Report("hook", change.path, "took the place of a folder with a hook; put back");
      return true;
    }
    if (!MayBeHook(change.path)) return false;
    DSEC_LET(const Entry clean, clean_.Find(change.path));
    DSEC_LET(const bool differs, Differs(change, clean));
    if (!differs) return false;
    DSEC_LET(const std::string start, change.content ? ReadAt(change.content.Get(), 0, 4096) : "");
    const bool text = start.find('\0') == std::string::npos;
    DSEC_LET(const bool in_package, bounds_.InPackage(change.path));
    return HoldBackHook(change.path,
                        {.added = !clean, .link = link, .text = text, .in_package = in_package},
                        clean ? "changed" : "added");
  }

  // One listing of a folder is far cheaper than looking each of its files up.
  Result<bool> IsInClean(const std::string& path) {
    const auto [names, added] = clean_names_.try_emplace(Above(path));
    if (added) {
      DSEC_LET(names->second, clean_.List(names->first));
    }
    return std::ranges::binary_search(names->second, Split(path, '/').back());
  }

  // In the clean layers, and one that is to be put back.
  Result<bool> HoldsHook(const std::string& directory) const {
    if (!rules_.restore_hooks || bounds_.ZoneOf(directory) != Zone::kTaken) return false;
    for (std::vector<std::string> pending = {directory}; !pending.empty();) {
      const std::string path = std::move(pending.back());
      pending.pop_back();
      if (path != directory && MayBeHook(path) &&
          rules_.is_hook({.path = "/" + path, .projects = bounds_.Projects()})) {
        return true;
      }
      DSEC_LET(const std::vector<std::string> names, clean_.List(path));
      for (const std::string& name : names) pending.push_back(Beneath(path, name));
    }
    return false;
  }

  Result<> Place(Change& change) {
    if (S_ISLNK(change.status.st_mode)) {
      links_.push_back(std::move(change));
      return {};
    }
    // A write to a layer's file would reach only one of its names.
    if (sites_.as_layer && change.status.st_nlink > 1) return Unsuited();
    if (change.from_layer) from_layers_ += change.status.st_size;
    if (from_layers_ > sites_.most_from_layers) {
      return Fail(Code::kDiskFull, "the image's folders that it renamed hold more than its disk");
    }
    if (!bounds_.TakesAll()) {
      const bool set_id = (change.status.st_mode & (S_ISUID | S_ISGID)) != 0;
      if (change.xattrs.erase("security.capability") != 0 || set_id) {
        Report("privilege", change.path, "carried without its set-id bits and capabilities");
      }
      change.status.st_mode &= ~(S_ISUID | S_ISGID);
    }
    return writer_.Add(change);
  }

  Result<> MakeEmpty(const std::string& path) {
    struct stat status{};
    status.st_atim.tv_sec = status.st_mtim.tv_sec = std::time(nullptr);
    std::string reached;
    const std::string parent = Above(path);
    for (const std::string_view name : Split(parent, '/')) {
      reached = Beneath(reached, name);
      if (writer_.Has(reached)) continue;
      DSEC_LET(const Entry clean, clean_.Find(reached));
      status.st_mode = S_IFDIR | 0755;
      DSEC_TRY(IsDirectory(clean) ? AddCleanDirectory(reached, *clean)
                                  : writer_.AddDirectory(reached, status, {}));
    }
    status.st_mode = S_IFDIR | 0777;
    return writer_.AddDirectory(path, status, {{kOpaqueXattr, "y"}});
  }

  // Where one link leads depends on the others, so all are made and then judged together.
  Result<> PlaceLinks() {
    if (links_.empty()) return {};
    for (Change& link : links_) DSEC_TRY(writer_.Add(link));
    std::vector<std::string> folders = sites_.target_layers;
    folders.push_back(sites_.target_upper);
    DSEC_LET(const LayerStack view, LayerStack::Open(folders));
    constexpr int kMostRounds = 4;
    for (int round = 1;; ++round) {
      std::vector<Change> sound;
      std::vector<std::string> refused;
      for (Change& link : links_) {
        DSEC_LET(std::string objection, ObjectionTo(link, view));
        if (round > kMostRounds) objection = "is one of many that lead through each other";
        if (objection.empty()) {
          sound.push_back(std::move(link));
          continue;
        }
        Report("link", link.path, fmt::format("{:.200} {}; not carried", link.symlink, objection));
        refused.push_back(link.path);
      }
      if (refused.empty()) return {};
      for (const std::string& path : refused) DSEC_TRY(writer_.Withdraw(path));
      links_ = std::move(sound);
    }
  }

  Result<std::string> ObjectionTo(const Change& link, const LayerStack& view) {
    // The source stays frozen meanwhile, and a launcher is taken up.
    constexpr int64_t kMostWork = 3'000'000;
    if (followed_.work > kMostWork) return "is one of too many to follow";
    DSEC_LET(const LayerStack::Route route, view.Follow(link.path, followed_));
    std::string objection = bounds_.ObjectionTo(route);
    if (objection.empty() && bounds_.GuardOf(route.end) == Guard::kProtected) {
      // Only the grader could put something there.
      DSEC_LET(const Entry end, view.Find(route.end));
      if (!end) objection = "leads to a protected path that does not exist yet";
    }
    if (objection.empty()) return objection;
    DSEC_LET(const Entry clean, clean_.Find(link.path));
    DSEC_LET(const bool differs, Differs(link, clean));
    return differs ? objection : "";
  }

  Carry& rules_;
  const CarrySites& sites_;
  const LayerStack& clean_;
  const CarryBounds bounds_;
  UpperWriter writer_;
  Changes changes_;
  std::map<std::string, std::vector<std::string>> clean_names_;  // By folder.
  std::vector<Change> links_;
  std::map<std::string_view, int64_t> reported_;
  int64_t from_layers_ = 0;
  LayerStack::Memo followed_;  // Withdrawing a link turns nothing else into one.
};

Result<int64_t> RunCarrier(Carry& rules, const CarrySites& sites,
                           const std::function<Result<>(int64_t)>& proceed) {
  DSEC_LET(const LayerStack clean, LayerStack::Open(sites.source.lower));
  DSEC_LET(const LayerStack toolkit, LayerStack::Open(sites.toolkit));
  DSEC_LET(const LayerStack written,
           sites.source.upper.empty() ? LayerStack() : LayerStack::Open({sites.source.upper}));
  DSEC_LET(CarryBounds bounds, CarryBounds::Resolve(rules, clean, written, toolkit));
  DSEC_LET(UpperWriter writer, UpperWriter::Open(sites.target_upper, proceed));
  return Carrier(rules, sites, clean, std::move(bounds), std::move(writer)).Run();
}

}  // namespace

Result<int64_t> CarryOver(Carry& rules, const CarrySites& sites) {
  constexpr int kBitsBetweenChecks = 22;
  constexpr int64_t kRoomOfAnEntry = 8192;
  int64_t written = 0;
  rules.findings.clear();
  const auto proceed = [&](int64_t bytes) -> Result<> {
    const int64_t before = std::exchange(written, written + bytes);
    if (sites.as_layer && written > kMostBytesOfALayer) return Unsuited();
    return before >> kBitsBetweenChecks == written >> kBitsBetweenChecks ? Ok()
                                                                         : sites.check_room();
  };
  const Result<int64_t> carried = RunCarrier(rules, sites, proceed);
  if (carried) return written + (*carried * kRoomOfAnEntry);
  DSEC_TRY(sites.check_room());
  if (carried.error().code == Code::kLimitExceeded) {
    return Fail(Code::kSandboxBroken, "it made a path of more than 4096 bytes, or too many xattrs");
  }
  return Fail("carry the sandbox's files", LayerFailure(carried.error()).value());
}

}  // namespace dsec::container
