#include "image/data_file.h"

#include <algorithm>
#include <array>

#include "base/files.h"

namespace dsec::image {
namespace {

constexpr int64_t kPieceSize = 64 * kBlockSize;

bool StartsWithZeroBlock(std::string_view bytes) {
  static constexpr std::array<char, kBlockSize> kZeros{};
  return bytes.starts_with({kZeros.data(), kZeros.size()});
}

}  // namespace

Result<FileData> DataFile::Append(Input& contents, int64_t size, int chunk_bits,
                                  const Charge& charge) {
  FileData file{.fd = fd_.Get(), .chunk_bits = chunk_bits, .size = size};
  file.chunks.resize(CountChunks(size, chunk_bits), kHole);
  buffer_.resize(kPieceSize);
  for (int64_t done = 0; done < size;) {
    DSEC_LET(const int64_t hole, contents.SkipHole());
    if (hole >= size - done) break;
    done += hole;
    const int64_t within = done % file.ChunkSize();
    const int64_t chunk_size = std::min(file.ChunkSize(), size - (done - within));
    const std::span<char> piece(buffer_.data(), std::min(kPieceSize, chunk_size - within));
    DSEC_LET(const size_t count, contents.Read(piece));
    // libarchive leaves out a hole at the very end of a sparse file; a cut stream is an error.
    if (count == 0) break;
    uint32_t& block = file.chunks[done / file.ChunkSize()];
    if (block == kHole) {
      DSEC_TRY(charge(chunk_size));
      block = end_ / kBlockSize;
      end_ += RoundUp(chunk_size, kBlockSize);
    }
    DSEC_TRY(WriteSparse({piece.data(), count}, (block * kBlockSize) + within));
    done += static_cast<int64_t>(count);
  }
  return file;
}

Result<> DataFile::WriteSparse(std::string_view bytes, int64_t offset) {
  size_t start = 0;
  while (start < bytes.size()) {
    size_t end = start;
    while (end < bytes.size() && !StartsWithZeroBlock(bytes.substr(end))) end += kBlockSize;
    if (end > start) {
      DSEC_TRY(Sys(lseek(fd_.Get(), offset + static_cast<off_t>(start), SEEK_SET), "seek"));
      DSEC_TRY(WriteAll(fd_.Get(), bytes.substr(start, end - start)));
    }
    start = end + kBlockSize;
  }
  return {};
}

Result<Extent> DataFile::Finish() {
  buffer_ = std::string();
  const int64_t size = std::max(end_, kBlockSize);
  DSEC_TRY(Sys(ftruncate(fd_.Get(), size), "extend a layer's data"));
  return Extent{fd_.Get(), 0, size};
}

}  // namespace dsec::image
