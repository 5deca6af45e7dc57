#include "cli/archive/pack.h"

#include <archive.h>
#include <archive_entry.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <memory>
#include <vector>

#include "base/files.h"
#include "base/tar_output.h"

namespace dsec::cli {
namespace {

constexpr size_t kPiece = 256 << 10;

using Archive = std::unique_ptr<archive, int (*)(archive*)>;
using OwnedEntry = std::unique_ptr<archive_entry, void (*)(archive_entry*)>;

Result<> Check(archive* handle, la_ssize_t status, const std::string& path) {
  if (status >= ARCHIVE_OK) return {};
  const char* reason = archive_error_string(handle);
  return Fail(Code::kInternal, "pack " + path + ": " + (reason != nullptr ? reason : "failed"));
}

class Packer {
 public:
  Packer(std::string folder, Packing packing, SkipSink skipped, PackFilter filter)
      : folder_(std::move(folder)),
        whole_(packing == Packing::kRootFileSystem),
        skipped_(std::move(skipped)),
        filter_(std::move(filter)) {}

  Result<> Open() {
    struct stat status{};
    DSEC_TRY(Sys(stat(folder_.c_str(), &status), "open", folder_));
    device_ = status.st_dev;
    const int omitted = whole_ ? 0 : ARCHIVE_READDISK_NO_XATTR | ARCHIVE_READDISK_NO_ACL;
    archive_read_disk_set_behavior(disk_.get(), omitted | ARCHIVE_READDISK_NO_FFLAGS);
    archive_write_set_format_pax_restricted(tar_.Get());
    archive_write_set_bytes_per_block(tar_.Get(), 0);
    // Names are bytes, whatever the locale.
    DSEC_TRY(
        Check(tar_.Get(), archive_write_set_options(tar_.Get(), "hdrcharset=BINARY"), folder_));
    DSEC_TRY(Check(tar_.Get(), tar_.Open(), folder_));
    for (const auto& [name, contents] : filter_.added) DSEC_TRY(AddFile(name, contents));
    return whole_ ? AddEntry(".") : Descend(".");
  }

  Result<std::string> Read() {
    while (tar_.Gathered() < kPiece && !closed_) DSEC_TRY(Step());
    return tar_.Take();
  }

 private:
  Result<> Step() {
    if (left_ > 0) return AddContent();
    if (pending_.empty()) {
      closed_ = true;
      return Check(tar_.Get(), archive_write_close(tar_.Get()), folder_);
    }
    const std::string name = std::move(pending_.back());
    pending_.pop_back();
    return AddEntry(name);
  }

  Result<> Descend(const std::string& name) {
    DSEC_LET(const auto children, ListDir(AT_FDCWD, folder_ + "/" + name));
    const std::string prefix = name == "." ? "" : name + "/";
    for (auto child = children.rbegin(); child != children.rend(); ++child) {
      pending_.push_back(prefix + *child);
    }
    return {};
  }

  Result<> AddEntry(const std::string& name) {
    path_ = folder_ + "/" + name;
    struct stat status{};
    DSEC_TRY(Sys(lstat(path_.c_str(), &status), "read", path_));
    const mode_t mode = status.st_mode;
    if (filter_.added.contains(name)) return {};
    if (filter_.wanted && !filter_.wanted(name, S_ISDIR(mode))) return {};
    const bool ordinary = S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode);
    if (S_ISSOCK(mode) || (!ordinary && !whole_)) {
      skipped_("skipped " + path_ + ": not a file, folder or link");
      return {};
    }
    file_.Reset();
    if (S_ISREG(mode)) {
      DSEC_LET(file_, OpenAt(AT_FDCWD, path_, O_RDONLY | O_NOFOLLOW));
    }
    DSEC_TRY(AddHeader(name, status));
    if (!S_ISDIR(mode)) return {};
    if (!whole_ || status.st_dev == device_) return Descend(name);
    skipped_("skipped the contents of " + path_ + ": another file system is mounted there");
    return {};
  }

  Result<> AddFile(const std::string& name, const std::string& contents) {
    const OwnedEntry entry(archive_entry_new(), archive_entry_free);
    archive_entry_copy_pathname(entry.get(), name.c_str());
    archive_entry_set_mode(entry.get(), S_IFREG | 0644);
    archive_entry_set_size(entry.get(), static_cast<int64_t>(contents.size()));
    DSEC_TRY(Check(tar_.Get(), archive_write_header(tar_.Get(), entry.get()), name));
    return Check(tar_.Get(), archive_write_data(tar_.Get(), contents.data(), contents.size()),
                 name);
  }

  Result<> AddHeader(const std::string& name, const struct stat& status) {
    const OwnedEntry entry(archive_entry_new(), archive_entry_free);
    archive_entry_copy_pathname(entry.get(), name.c_str());
    archive_entry_copy_sourcepath(entry.get(), path_.c_str());
    DSEC_TRY(Check(
        disk_.get(),
        archive_read_disk_entry_from_file(disk_.get(), entry.get(), file_.Get(), &status), path_));
    archive_entry_sparse_clear(entry.get());
    left_ = file_ ? status.st_size : 0;
    if (status.st_nlink > 1 && !S_ISDIR(status.st_mode)) {
      const auto [first, fresh] = links_.try_emplace({status.st_dev, status.st_ino}, name);
      if (!fresh) {
        archive_entry_copy_hardlink(entry.get(), first->second.c_str());
        left_ = 0;
      }
    }
    size_ = left_;
    archive_entry_set_size(entry.get(), size_);
    return Check(tar_.Get(), archive_write_header(tar_.Get(), entry.get()), path_);
  }

  Result<> AddContent() {
    const Result<std::string> piece =
        ReadAt(file_.Get(), size_ - left_, std::min<size_t>(left_, kPiece));
    if (!piece) return Fail(path_, piece.error());
    if (piece->empty()) return Fail(Code::kConflict, path_ + " shrank while it was being read");
    left_ -= static_cast<int64_t>(piece->size());
    return Check(tar_.Get(), archive_write_data(tar_.Get(), piece->data(), piece->size()), path_);
  }

  std::string folder_;
  bool whole_;
  SkipSink skipped_;
  PackFilter filter_;
  dev_t device_ = 0;
  std::vector<std::string> pending_;  // Names yet to be added, the next one last.
  std::map<std::pair<dev_t, ino_t>, std::string> links_;
  bool closed_ = false;

  // The entry being added.
  std::string path_;
  Fd file_;
  int64_t size_ = 0;
  int64_t left_ = 0;

  Archive disk_{archive_read_disk_new(), archive_read_free};
  TarOutput tar_;
};

}  // namespace

Result<Reader> PackFolder(const std::string& folder, Packing packing, SkipSink skipped,
                          PackFilter filter) {
  auto packer = std::make_shared<Packer>(folder, packing, std::move(skipped), std::move(filter));
  DSEC_TRY(packer->Open());
  return Reader([packer] { return packer->Read(); });
}

}  // namespace dsec::cli
