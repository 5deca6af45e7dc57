#include "api/e2b/templates/context.h"

#include <archive.h>
#include <archive_entry.h>

#include "api/e2b/templates/script.h"
#include "base/files.h"
#include "base/tar_output.h"

namespace dsec::e2b::templates {
namespace {

constexpr size_t kPieceSize = 1 << 20;

using Archive = std::unique_ptr<archive, int (*)(archive*)>;
using Header = std::unique_ptr<archive_entry, void (*)(archive_entry*)>;

std::string OrEmpty(const char* text) { return text != nullptr ? text : ""; }

// Only renames: the builder checks the paths and the sizes, and no entry touches a file system.
class Context : public ByteSource {
 public:
  Context(std::string dockerfile, Files files, Workers& workers)
      : dockerfile_(std::move(dockerfile)), files_(std::move(files)), workers_(workers) {
    archive_write_set_format_pax(out_.Get());
    out_.Open();
  }

  Task<std::string> Read() override {
    const auto next = [this]() -> Result<std::string> {
      while (!ended_ && out_.Gathered() < kPieceSize) DSEC_TRY(Advance());
      return out_.Take();
    };
    co_return co_await workers_.Run(next);
  }

 private:
  Result<> Advance() {
    if (unread_ > 0) return CopyData();
    if (in_) return CopyHeader();
    return next_ != files_.end() ? OpenUpload() : Finish();
  }

  Result<> OpenUpload() {
    const auto& [hash, place] = *next_++;
    folder_ = FolderOfUpload(hash);
    DSEC_LET(file_, OpenAt(AT_FDCWD, place->path, O_RDONLY));
    in_.reset(archive_read_new());
    archive_read_support_format_tar(in_.get());
    archive_read_support_filter_gzip(in_.get());
    if (archive_read_open_fd(in_.get(), file_.Get(), kPieceSize) != ARCHIVE_OK) return Damaged();
    return WriteHeader(NewHeader(folder_, AE_IFDIR | 0755, 0));
  }

  Result<> CopyHeader() {
    archive_entry* given = nullptr;
    const int status = archive_read_next_header(in_.get(), &given);
    if (status == ARCHIVE_EOF) {
      in_.reset();
      return {};
    }
    // In the C locale a name beyond ASCII draws a warning, and is kept as it is.
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN) return Damaged();
    const char* twin = archive_entry_hardlink(given);
    const bool has_data = archive_entry_filetype(given) == AE_IFREG && twin == nullptr;
    unread_ = has_data ? archive_entry_size(given) : 0;
    const Header header = NewHeader(folder_ + "/" + OrEmpty(archive_entry_pathname(given)),
                                    archive_entry_mode(given), unread_);
    archive_entry_set_mtime(header.get(), archive_entry_mtime(given), 0);
    if (const char* target = archive_entry_symlink(given)) {
      archive_entry_copy_symlink(header.get(), target);
    }
    if (twin != nullptr) archive_entry_copy_hardlink(header.get(), (folder_ + "/" + twin).c_str());
    return WriteHeader(header);
  }

  Result<> CopyData() {
    buffer_.resize(kPieceSize);
    const la_ssize_t count = archive_read_data(in_.get(), buffer_.data(), buffer_.size());
    if (count <= 0) return Damaged();
    unread_ -= count;
    return Written(archive_write_data(out_.Get(), buffer_.data(), count) >= 0);
  }

  // Last, so that no upload replaces it through a link.
  Result<> Finish() {
    ended_ = true;
    DSEC_TRY(WriteHeader(NewHeader("Dockerfile", AE_IFREG | 0644, std::ssize(dockerfile_))));
    return Written(archive_write_data(out_.Get(), dockerfile_.data(), dockerfile_.size()) >= 0 &&
                   archive_write_close(out_.Get()) == ARCHIVE_OK);
  }

  static Header NewHeader(const std::string& path, mode_t mode, int64_t size) {
    Header header(archive_entry_new(), archive_entry_free);
    archive_entry_copy_pathname(header.get(), path.c_str());
    archive_entry_set_mode(header.get(), mode);
    archive_entry_set_size(header.get(), size);
    return header;
  }

  Result<> WriteHeader(const Header& header) {
    if (archive_write_header(out_.Get(), header.get()) >= ARCHIVE_WARN) return {};
    return Fail(Code::kInvalidArgument,
                "an upload cannot be used: " + OrEmpty(archive_error_string(out_.Get())));
  }

  Result<> Written(bool well) const {
    if (well) return {};
    return Fail(Code::kInternal, "write a tar: " + OrEmpty(archive_error_string(out_.Get())));
  }

  Failure Damaged() const {
    const std::string reason = OrEmpty(archive_error_string(in_.get()));
    if (archive_errno(in_.get()) == EIO) return Fail(Code::kInternal, "read an upload: " + reason);
    return Fail(Code::kInvalidArgument, "an upload is not a tar, or is damaged: " + reason);
  }

  const std::string dockerfile_;
  const Files files_;
  Workers& workers_;
  Files::const_iterator next_ = files_.begin();
  std::string folder_;
  Fd file_;
  Archive in_{nullptr, archive_read_free};
  int64_t unread_ = 0;
  bool ended_ = false;
  std::string buffer_;
  TarOutput out_;
};

}  // namespace

std::unique_ptr<ByteSource> MakeContext(std::string dockerfile, Files files, Workers& workers) {
  return std::make_unique<Context>(std::move(dockerfile), std::move(files), workers);
}

}  // namespace dsec::e2b::templates
