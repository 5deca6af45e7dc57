#include "cli/archive/unpack.h"

#include <archive.h>
#include <archive_entry.h>
#include <sys/stat.h>

#include <array>
#include <memory>
#include <optional>

#include "base/files.h"
#include "base/text.h"
#include "cli/archive/pending_file.h"

namespace dsec::cli {
namespace {

// Where an entry goes. The leaf is one component, so no call on it can follow a link on the way.
struct Place {
  Fd parent;
  std::string leaf;  // Empty for the root itself.
};

Result<Place> Locate(int root, std::string_view name) {
  Failure outside = Fail(Code::kInvalidArgument, "the name leads outside the target folder");
  if (name.starts_with('/')) return outside;
  std::string parent = ".";
  Place place;
  for (const std::string_view part : Split(name, '/')) {
    if (part == "..") return outside;
    if (part.empty() || part == ".") continue;
    if (!place.leaf.empty()) parent += "/" + place.leaf;
    place.leaf = part;
  }
  DSEC_LET(place.parent, OpenInRoot(root, parent, O_PATH | O_DIRECTORY));
  return place;
}

Result<> Vacate(const Place& place) {
  if (unlinkat(place.parent.Get(), place.leaf.c_str(), 0) == 0 || errno == ENOENT) return {};
  return SystemFailure("replace");
}

Result<> AddFolder(const Place& place, mode_t mode) {
  struct stat status{};
  if (fstatat(place.parent.Get(), place.leaf.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0) {
    if (S_ISDIR(status.st_mode)) return {};
    DSEC_TRY(Vacate(place));
  }
  // The owner keeps the right to fill it, and to remove it again.
  return Sys(mkdirat(place.parent.Get(), place.leaf.c_str(), (mode & 0777) | 0700),
             "make a folder");
}

Result<> AddSymlink(const Place& place, const char* target) {
  DSEC_TRY(Vacate(place));
  return Sys(symlinkat(target, place.parent.Get(), place.leaf.c_str()), "make a link");
}

Result<> AddHardLink(const Place& place, int root, const char* target) {
  DSEC_LET(const Place first, Locate(root, target));
  DSEC_TRY(Vacate(place));
  return Sys(
      linkat(first.parent.Get(), first.leaf.c_str(), place.parent.Get(), place.leaf.c_str(), 0),
      "link to", target);
}

class Unpacker {
 public:
  Unpacker(const Reader& source, int root, const SkipSink& skipped)
      : source_(source), root_(root), skipped_(skipped) {}

  Result<> Run() {
    archive_read_support_format_tar(tar_.get());
    if (archive_read_open(tar_.get(), this, nullptr, Pull, nullptr) != ARCHIVE_OK) return Broken();
    archive_entry* entry = nullptr;
    for (int status = 0; (status = archive_read_next_header(tar_.get(), &entry)) != ARCHIVE_EOF;) {
      // A name that the locale cannot show draws a warning, and is kept as its bytes.
      if (status != ARCHIVE_OK && status != ARCHIVE_WARN) return Broken();
      const char* name = archive_entry_pathname(entry);
      if (name == nullptr) return Broken();
      if (const Result<> added = Add(entry, name); !added) return Fail(name, added.error());
    }
    // Only the end of the stream tells a whole tar from one cut between two entries.
    while (!piece_.empty()) {
      DSEC_LET(piece_, source_());
    }
    return {};
  }

 private:
  static la_ssize_t Pull(archive* /*tar*/, void* context, const void** bytes) {
    auto& self = *static_cast<Unpacker*>(context);
    Result<std::string> piece = self.source_();
    if (!piece) {
      self.source_error_ = piece.error();
      return ARCHIVE_FATAL;
    }
    self.piece_ = std::move(*piece);
    *bytes = self.piece_.data();
    return static_cast<la_ssize_t>(self.piece_.size());
  }

  Failure Broken() const {
    if (source_error_) return Fail(*source_error_);
    const char* reason = archive_error_string(tar_.get());
    return Fail("the tar is damaged", {Code::kInvalidArgument, reason != nullptr ? reason : "?"});
  }

  Result<> Add(archive_entry* entry, const std::string& name) {
    DSEC_LET(const Place place, Locate(root_, name));
    if (place.leaf.empty()) return {};
    if (const char* first = archive_entry_hardlink(entry)) return AddHardLink(place, root_, first);
    const mode_t mode = archive_entry_mode(entry);
    if (S_ISREG(mode)) return AddFile(place, entry);
    if (S_ISDIR(mode)) return AddFolder(place, mode);
    if (const char* target = archive_entry_symlink(entry)) return AddSymlink(place, target);
    skipped_("skipped " + name + ": not a file, folder or link");
    return {};
  }

  Result<> AddFile(const Place& place, archive_entry* entry) {
    DSEC_LET(PendingFile file, PendingFile::Create(place.parent.Get(), archive_entry_perm(entry)));
    while (true) {
      const void* bytes = nullptr;
      size_t size = 0;
      la_int64_t offset = 0;
      const int status = archive_read_data_block(tar_.get(), &bytes, &size, &offset);
      if (status == ARCHIVE_EOF) break;
      if (status != ARCHIVE_OK) return Broken();
      DSEC_TRY(Sys(lseek(file.Get(), offset, SEEK_SET), "seek"));
      DSEC_TRY(WriteAll(file.Get(), {static_cast<const char*>(bytes), size}));
    }
    DSEC_TRY(Sys(ftruncate(file.Get(), archive_entry_size(entry)), "set the size"));
    const std::array<timespec, 2> times = {{{0, UTIME_OMIT}, {archive_entry_mtime(entry), 0}}};
    DSEC_TRY(Sys(futimens(file.Get(), times.data()), "set the time"));
    return file.Commit(place.leaf);
  }

  const Reader& source_;
  int root_;
  const SkipSink& skipped_;
  std::string piece_;
  std::optional<Error> source_error_;
  std::unique_ptr<archive, int (*)(archive*)> tar_{archive_read_new(), archive_read_free};
};

}  // namespace

Result<> Unpack(const Reader& tar, int root, const SkipSink& skipped) {
  return Unpacker(tar, root, skipped).Run();
}

}  // namespace dsec::cli
