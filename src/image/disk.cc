#include "image/disk.h"

#include "model/disk_image.h"

namespace dsec::image {
namespace {

// Finds the chunks that are all zeros by reading one ahead.
class ZeroSkipper : public Input {
 public:
  ZeroSkipper(Input& source, int64_t chunk_size) : source_(source), chunk_(chunk_size, '\0') {}

  Result<int64_t> SkipHole() override {
    int64_t skipped = 0;
    while (unread_.empty()) {
      DSEC_LET(const size_t count, source_.Fill(chunk_));
      if (count == 0) break;
      const std::string_view bytes(chunk_.data(), count);
      if (IsZeros(bytes)) {
        skipped += std::ssize(bytes);
      } else {
        unread_ = bytes;
      }
    }
    return skipped;
  }

  Result<size_t> Read(std::span<char> buffer) override {
    if (unread_.empty()) return source_.Read(buffer);
    const size_t count = unread_.copy(buffer.data(), buffer.size());
    unread_.remove_prefix(count);
    return count;
  }

 private:
  Input& source_;
  std::string chunk_;
  std::string_view unread_;
};

// Small chunks leave out more zeros, but the index of all of them is fetched before any data.
int ChunkBitsOfDisk(int64_t size) {
  constexpr int kClusterBits = 4;  // qcow2's usual 64 KiB.
  constexpr int64_t kMostChunks = 64 << 10;
  int bits = kClusterBits;
  while (bits < kMaxChunkBits && CountChunks(size, bits) > kMostChunks) ++bits;
  return bits;
}

}  // namespace

Result<> AddDiskFile(LayerBuilder& builder, Input& disk, int64_t size) {
  const int bits = ChunkBitsOfDisk(size);
  ZeroSkipper contents(disk, kBlockSize << bits);
  return builder.Add({.path = std::string(kDiskFile),
                      .attributes = {.mode = S_IFREG | 0644},
                      .size = size,
                      .chunk_bits = bits},
                     contents);
}

}  // namespace dsec::image
