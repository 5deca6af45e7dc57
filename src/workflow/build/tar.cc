#include "workflow/build/tar.h"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/core.h>

#include <algorithm>
#include <climits>
#include <memory>

#include "base/text.h"
#include "workflow/build/paths.h"

namespace dsec::build {
namespace {

constexpr size_t kPieceSize = 1 << 20;
constexpr size_t kXattrOverhead = 64;

std::string OrEmpty(const char* text) { return text != nullptr ? text : ""; }

Failure BadTar(std::string message) { return Fail(Code::kInvalidArgument, std::move(message)); }

class TarReader {
 public:
  TarReader(Content tar, Spool& spool) : whole_(tar), unread_(tar), spool_(spool) {}

  Result<std::optional<Tree>> Read() {
    archive_read_support_format_tar(tar_.get());
    archive_read_support_filter_gzip(tar_.get());
    archive_read_support_filter_bzip2(tar_.get());
    archive_read_support_filter_xz(tar_.get());
    archive_read_support_filter_zstd(tar_.get());
    const bool opened = archive_read_open(tar_.get(), this, nullptr, Supply, nullptr) == ARCHIVE_OK;
    for (bool first = true;; first = false) {
      archive_entry* header = nullptr;
      const int status = opened ? archive_read_next_header(tar_.get(), &header) : ARCHIVE_FATAL;
      // In the C locale a name beyond ASCII draws a warning, and is kept as it is.
      if (status == ARCHIVE_OK || status == ARCHIVE_WARN) {
        const std::string name = OrEmpty(archive_entry_pathname(header));
        if (auto added = Add(name, header); !added) {
          return Fail(fmt::format("entry \"{}\"", name.substr(0, 200)), added.error());
        }
      } else if (first && !read_error_) {
        return std::optional<Tree>();
      } else if (status == ARCHIVE_EOF && !read_error_) {
        return std::optional(std::move(view_.tree));
      } else {
        return Damaged();
      }
    }
  }

 private:
  static la_ssize_t Supply(archive* /*tar*/, void* context, const void** bytes) {
    auto& self = *static_cast<TarReader*>(context);
    auto piece = TakeBytes(self.unread_, kPieceSize);
    if (!piece) {
      self.read_error_ = piece.error();
      return ARCHIVE_FATAL;
    }
    self.piece_ = std::move(*piece);
    *bytes = self.piece_.data();
    return std::ssize(self.piece_);
  }

  Failure Damaged() const {
    if (read_error_) return Fail(*read_error_);
    return BadTar("the tar is damaged: " + OrEmpty(archive_error_string(tar_.get())));
  }

  // Links that came earlier are followed, as when unpacking, but never out of the tree.
  Result<std::string> PlaceOf(const std::string& name) {
    if (std::ranges::count(Split(name, '/'), "..") != 0) return BadTar("its path holds \"..\"");
    const std::string clean = CleanPath(name);
    DSEC_LET(const std::string parent, view_.Resolve(DirectoryOf(clean)));
    return JoinPath(parent, BaseOf(clean));
  }

  Result<> Add(const std::string& name, archive_entry* header) {
    DSEC_LET(const std::string path, PlaceOf(name));
    if (path.empty()) return {};
    DSEC_LET(Entry entry, Describe(header));
    size_t text = path.size() + entry.target.size();
    for (const auto& [key, value] : entry.xattrs)
      text += kXattrOverhead + key.size() + value.size();
    DSEC_TRY(spool_.tally.CountEntry(text));

    Tree& tree = view_.tree;
    for (std::string above(DirectoryOf(path)); !above.empty(); above = DirectoryOf(above)) {
      const auto [place, is_new] = tree.try_emplace(above, Entry{.mtime = entry.mtime});
      if (!S_ISDIR(place->second.mode)) return BadTar("\"" + above + "\" is not a directory");
      if (!is_new) break;
      DSEC_TRY(spool_.tally.CountEntry(above.size()));
    }
    if (const auto old = Beneath(tree, path); !S_ISDIR(entry.mode))
      tree.erase(old.begin(), old.end());
    tree[path] = std::move(entry);
    return {};
  }

  Result<Entry> Describe(archive_entry* header) {
    if (const char* twin = archive_entry_hardlink(header)) {
      DSEC_LET(const std::string path, PlaceOf(twin));
      const auto found = view_.tree.find(path);
      if (found == view_.tree.end() || S_ISDIR(found->second.mode)) {
        return BadTar("it is a hard link to no earlier file");
      }
      found->second.hard_linked = S_ISREG(found->second.mode);
      return found->second;
    }
    Entry entry{.mode = archive_entry_mode(header),
                .uid = archive_entry_uid(header),
                .gid = archive_entry_gid(header),
                .mtime = {archive_entry_mtime(header), archive_entry_mtime_nsec(header)},
                .device = archive_entry_rdev(header),
                .target = OrEmpty(archive_entry_symlink(header))};
    const char* key = nullptr;
    const void* value = nullptr;
    size_t size = 0;
    archive_entry_xattr_reset(header);
    while (archive_entry_xattr_next(header, &key, &value, &size) == ARCHIVE_OK) {
      // These would be instructions to the converter.
      if (std::string_view(key).starts_with("trusted.")) continue;
      entry.xattrs.emplace_back(key, std::string(static_cast<const char*>(value), size));
    }
    if (S_ISREG(entry.mode)) {
      DSEC_LET(entry.content, ContentOf(header));
    }
    return entry;
  }

  // Even an empty file gets a place of its own, by which its hard links know each other.
  Result<Content> ContentOf(archive_entry* header) {
    const int64_t size = archive_entry_size(header);
    DSEC_TRY(spool_.tally.CheckSize(size));
    const bool plain = archive_filter_code(tar_.get(), 0) == ARCHIVE_FILTER_NONE;
    if (plain && archive_entry_sparse_count(header) == 0) {
      const int64_t start = archive_filter_bytes(tar_.get(), 0);
      if (size < 0 || size > whole_.size - start) return BadTar("the tar ends within it");
      return Content{whole_.fd, whole_.offset + start, size};
    }
    Content content;
    if (size == 0) {
      DSEC_TRY(spool_.Append(" ", content));
      content.size = 0;
    }
    buffer_.resize(kPieceSize);
    while (true) {
      const la_ssize_t count = archive_read_data(tar_.get(), buffer_.data(), buffer_.size());
      if (count < 0) return Damaged();
      if (count == 0) return content;
      DSEC_TRY(spool_.Append({buffer_.data(), static_cast<size_t>(count)}, content));
    }
  }

  const Content whole_;
  Content unread_;
  Spool& spool_;
  std::string piece_;
  std::string buffer_;
  std::optional<Error> read_error_;
  View view_;
  std::unique_ptr<archive, int (*)(archive*)> tar_{archive_read_new(), archive_read_free};
};

}  // namespace

Result<std::optional<Tree>> ReadTar(Content tar, Spool& spool) {
  return TarReader(tar, spool).Read();
}

TarWriter::TarWriter(const Tree& layer) : layer_(layer), next_(layer.begin()) {}

Result<std::string> TarWriter::Next() {
  while (!ended_ && tar_.Gathered() < kPieceSize) DSEC_TRY(Advance());
  return tar_.Take();
}

Result<> TarWriter::Advance() {
  if (!std::exchange(started_, true)) {
    archive_write_set_format_pax(tar_.Get());
    if (tar_.Open() != ARCHIVE_OK) {
      return Complaint();
    }
    return WriteHeader(".", {.xattrs = {{"trusted.dsec.form", "overlay"}}});
  }
  if (unwritten_.size > 0) {
    DSEC_LET(const std::string bytes, TakeBytes(unwritten_, kPieceSize));
    if (archive_write_data(tar_.Get(), bytes.data(), bytes.size()) < 0) return Complaint();
    return {};
  }
  if (next_ != layer_.end()) {
    const auto& [path, entry] = *next_++;
    return WriteHeader(path, entry);
  }
  ended_ = true;
  if (archive_write_close(tar_.Get()) != ARCHIVE_OK) return Complaint();
  return {};
}

Result<> TarWriter::WriteHeader(const std::string& path, const Entry& entry) {
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> owner(archive_entry_new(),
                                                                       archive_entry_free);
  archive_entry* header = owner.get();
  archive_entry_copy_pathname(header, path.c_str());
  archive_entry_set_mode(header, entry.mode);
  archive_entry_set_uid(header, entry.uid);
  archive_entry_set_gid(header, entry.gid);
  archive_entry_set_mtime(header, entry.mtime.tv_sec, entry.mtime.tv_nsec);
  archive_entry_set_rdev(header, entry.device);
  if (S_ISLNK(entry.mode)) archive_entry_copy_symlink(header, entry.target.c_str());
  for (const auto& [key, value] : entry.xattrs) {
    archive_entry_xattr_add_entry(header, key.c_str(), value.data(), value.size());
  }
  unwritten_ = entry.content;
  if (entry.hard_linked) {
    const auto [first, is_new] = first_names_.try_emplace({unwritten_.fd, unwritten_.offset}, path);
    if (!is_new) {
      archive_entry_copy_hardlink(header, first->second.c_str());
      unwritten_ = {};
    }
  }
  archive_entry_set_size(header, unwritten_.size);
  if (archive_write_header(tar_.Get(), header) >= ARCHIVE_WARN) return {};
  return Fail(Code::kBuildFailed, "\"" + path + "\": " + OrEmpty(archive_error_string(tar_.Get())));
}

Failure TarWriter::Complaint() const {
  return Fail(Code::kInternal, "write a tar: " + OrEmpty(archive_error_string(tar_.Get())));
}

}  // namespace dsec::build
