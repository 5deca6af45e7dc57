#pragma once

#include <archive.h>

#include <string>
#include <utility>

namespace dsec {

// A writer of libarchive's, whose bytes gather in memory until they are taken. It may be dropped in
// the middle of an entry. Whoever includes this links libarchive.
class TarOutput {
 public:
  TarOutput() = default;
  TarOutput(const TarOutput&) = delete;
  TarOutput& operator=(const TarOutput&) = delete;
  // Freeing pads an unfinished entry to its full size, unless the bytes are refused.
  // archive_write_fail would prevent that too, but leaks the writer's buffer.
  ~TarOutput() {
    dropped_ = true;
    archive_write_free(tar_);
  }

  archive* Get() const { return tar_; }
  // After the format has been chosen. Returns libarchive's status.
  int Open() { return archive_write_open(tar_, this, nullptr, Append, nullptr); }

  size_t Gathered() const { return bytes_.size(); }
  std::string Take() { return std::exchange(bytes_, {}); }

 private:
  static la_ssize_t Append(archive* /*tar*/, void* output, const void* bytes, size_t size) {
    auto& self = *static_cast<TarOutput*>(output);
    if (self.dropped_) return -1;
    self.bytes_.append(static_cast<const char*>(bytes), size);
    return static_cast<la_ssize_t>(size);
  }

  archive* tar_ = archive_write_new();
  std::string bytes_;
  bool dropped_ = false;
};

}  // namespace dsec
