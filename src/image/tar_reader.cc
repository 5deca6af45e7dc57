#include "image/tar_reader.h"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <cerrno>
#include <limits>
#include <memory>
#include <utility>

#include "image/refusal.h"
#include "image/xattrs.h"

namespace dsec::image {
namespace {

constexpr int64_t kRecordSize = 512;

std::string TextOf(const char* text) { return text != nullptr ? text : ""; }

Result<uint32_t> OwnerId(int64_t id) {
  if (id < 0 || id >= std::numeric_limits<uint32_t>::max()) {
    return Invalid("its owner or group " + std::to_string(id) + " is out of range");
  }
  return static_cast<uint32_t>(id);
}

// Small chunks leave out more of a sparse file's holes, but each takes an index in the metadata.
int ChooseChunkBits(archive_entry* header, int64_t size) {
  constexpr double kIndexCost = 128;  // Of 8 bytes, which unlike data are always fetched.
  int best = kMaxChunkBits;
  double least = std::numeric_limits<double>::infinity();
  for (int bits = kMaxChunkBits; bits >= 0 && archive_entry_sparse_reset(header) > 0; --bits) {
    const int64_t chunk_size = kBlockSize << bits;
    double cost = kIndexCost * static_cast<double>(CountChunks(size, bits));
    int64_t counted = 0;  // The chunks before this one are in the cost.
    la_int64_t offset = 0;
    la_int64_t length = 0;
    while (archive_entry_sparse_next(header, &offset, &length) == ARCHIVE_OK) {
      if (length == 0) continue;
      const int64_t first = std::max(counted, offset / chunk_size);
      counted = CountChunks(offset + length, bits);
      cost += static_cast<double>(counted - first) * static_cast<double>(chunk_size);
    }
    if (cost < least) best = bits;
    least = std::min(least, cost);
  }
  return best;
}

Result<Entry> EntryOf(archive_entry* header) {
  Entry entry{.path = TextOf(archive_entry_pathname(header))};
  if (const char* link = archive_entry_hardlink(header)) {
    entry.hard_link = link;
    return entry;
  }
  Attributes& attributes = entry.attributes;
  attributes.mode = archive_entry_mode(header) & (S_IFMT | ALLPERMS);
  DSEC_LET(attributes.uid, OwnerId(archive_entry_uid(header)));
  DSEC_LET(attributes.gid, OwnerId(archive_entry_gid(header)));
  attributes.mtime = {archive_entry_mtime(header), archive_entry_mtime_nsec(header)};
  switch (attributes.mode & S_IFMT) {
    case S_IFREG:
      entry.size = archive_entry_size(header);
      if (entry.size < 0) return Invalid("its size is negative");
      entry.chunk_bits = ChooseChunkBits(header, entry.size);
      break;
    case S_IFLNK:
      attributes.mode |= ACCESSPERMS;
      attributes.target = TextOf(archive_entry_symlink(header));
      if (attributes.target.empty() || attributes.target.size() >= kBlockSize) {
        return Invalid("its link target is empty or longer than 4095 bytes");
      }
      break;
    case S_IFCHR:
    case S_IFBLK:
      attributes.device = archive_entry_rdev(header);
      if (attributes.device >> 32 != 0) return Invalid("its device number is out of range");
      break;
    case S_IFDIR:
    case S_IFIFO:
      break;
    default:
      return Invalid("its file type is unknown");
  }
  DSEC_TRY(ReadXattrs(header, attributes, entry.marks));
  return entry;
}

// Walks a tar with libarchive. As an Input, it is the contents of the current entry.
class TarReader : public Input {
 public:
  explicit TarReader(Input& source) : source_(source) {}

  Result<> Open() {
    archive_read_support_format_tar(archive_.get());
    archive_read_support_format_empty(archive_.get());
    if (archive_read_open(archive_.get(), this, nullptr, Supply, nullptr) == ARCHIVE_OK) return {};
    if (source_error_) return Fail(*source_error_);
    return Invalid("this is not a tar archive, or it is truncated within its first header");
  }

  // Null at the end.
  Result<archive_entry*> Next() {
    archive_entry* header = nullptr;
    position_ = hole_ = 0;
    piece_ = {};
    const int status = archive_read_next_header(archive_.get(), &header);
    if (source_error_) return Fail(*source_error_);
    if (status == ARCHIVE_EOF) return nullptr;
    // The program runs in the C locale, where libarchive warns about every name beyond ASCII and
    // then passes its bytes on untouched, as is wanted.
    const bool only_a_name = status == ARCHIVE_WARN && archive_errno(archive_.get()) == EILSEQ;
    if (status != ARCHIVE_OK && !only_a_name) return Broken();
    return header;
  }

  Result<size_t> Read(std::span<char> buffer) override {
    DSEC_TRY(Advance());
    size_t count = std::min(std::ssize(buffer), hole_);
    std::fill_n(buffer.begin(), count, '\0');
    hole_ -= static_cast<int64_t>(count);
    if (count == 0) {
      count = piece_.copy(buffer.data(), buffer.size());
      piece_.remove_prefix(count);
    }
    return count;
  }

  Result<int64_t> SkipHole() override {
    DSEC_TRY(Advance());
    return std::exchange(hole_, 0);
  }

  Result<> Finish(EndMarker marker) {
    const int64_t end_of_entries = archive_read_header_position(archive_.get());
    const bool ran_out = archive_filter_bytes(archive_.get(), 0) == supplied_;
    while (!exhausted_) DSEC_TRY(Refill());
    if (marker == EndMarker::kOptional || supplied_ == 0) return {};
    if (end_of_content_ > end_of_entries && !ran_out) {
      return Invalid("the archive is damaged: data follows its end marker");
    }
    if (end_of_content_ > end_of_entries || supplied_ - end_of_entries < kRecordSize) {
      return Invalid("the archive is truncated: its end marker is missing");
    }
    return {};
  }

 private:
  // Leaves `piece_` empty only at the end of the entry.
  Result<> Advance() {
    while (piece_.empty()) {
      const void* bytes = nullptr;
      size_t size = 0;
      la_int64_t offset = 0;
      const int status = archive_read_data_block(archive_.get(), &bytes, &size, &offset);
      if (status == ARCHIVE_EOF) return {};
      if (status != ARCHIVE_OK) return Broken();
      if (size == 0) continue;
      if (offset < position_ || offset > INT64_MAX - static_cast<int64_t>(size)) {
        return Invalid("its map of holes is out of order");
      }
      piece_ = {static_cast<const char*>(bytes), size};
      hole_ = offset - position_;
      position_ = offset + std::ssize(piece_);
    }
    return {};
  }

  Result<size_t> Refill() {
    DSEC_LET(const size_t count, source_.Fill(buffer_));
    const size_t last = std::string_view(buffer_.data(), count).find_last_not_of('\0');
    if (last != std::string_view::npos)
      end_of_content_ = supplied_ + std::ssize(std::span(buffer_).first(last + 1));
    supplied_ += static_cast<int64_t>(count);
    exhausted_ = count == 0;
    return count;
  }

  static la_ssize_t Supply(archive* /*archive*/, void* self, const void** bytes) {
    auto& reader = *static_cast<TarReader*>(self);
    const auto count = reader.Refill();
    if (!count) {
      reader.source_error_ = count.error();
      return ARCHIVE_FATAL;
    }
    *bytes = reader.buffer_.data();
    return static_cast<la_ssize_t>(*count);
  }

  Failure Broken() const {
    if (source_error_) return Fail(*source_error_);
    if (archive_errno(archive_.get()) == ENOMEM) {
      return Fail(Code::kNodeExhausted, "no memory to read the archive with");
    }
    if (exhausted_) return Invalid("the archive is truncated: it ends within an entry");
    return Invalid("the archive is damaged: " +
                   Quoted(TextOf(archive_error_string(archive_.get()))));
  }

  Input& source_;
  std::string buffer_ = std::string(256 << 10, '\0');
  std::optional<Error> source_error_;
  // What comes next in the entry: so many zeros, then these bytes, which end at that position.
  int64_t hole_ = 0;
  std::string_view piece_;
  int64_t position_ = 0;
  int64_t supplied_ = 0;
  int64_t end_of_content_ = 0;  // Just past the last byte that is not zero.
  bool exhausted_ = false;
  std::unique_ptr<archive, int (*)(archive*)> archive_{archive_read_new(), archive_read_free};
};

}  // namespace

Result<> ReadTar(Input& tar, EndMarker marker,
                 const std::function<Result<>(Entry, Input&)>& visit) {
  TarReader reader(tar);
  DSEC_TRY(reader.Open());
  while (true) {
    DSEC_LET(archive_entry* const header, reader.Next());
    if (header == nullptr) return reader.Finish(marker);
    auto entry = EntryOf(header);
    const auto visited = entry ? visit(std::move(*entry), reader) : Fail(entry.error());
    if (!visited) {
      return Fail("entry " + Quoted(TextOf(archive_entry_pathname(header))), visited.error());
    }
  }
}

}  // namespace dsec::image
