#include "loader/flat_layer.h"

#include <sys/mman.h>

#include <algorithm>

namespace dsec::loader {

Result<std::shared_ptr<FlatFile>> FlatFile::Make(int metadata, int64_t metadata_size,
                                                 std::shared_ptr<FuseFiles::File> data) {
  void* const start = mmap(nullptr, metadata_size, PROT_READ, MAP_SHARED, metadata, 0);
  if (start == MAP_FAILED) return SystemFailure("map a layer's metadata");
  auto file = std::make_shared<FlatFile>();
  file->metadata_ = {std::shared_ptr<void>(
                         start, [metadata_size](void* mapped) { munmap(mapped, metadata_size); }),
                     {static_cast<const char*>(start), static_cast<size_t>(metadata_size)}};
  file->data_ = std::move(data);
  return file;
}

int64_t FlatFile::Size() const {
  constexpr int64_t kUnit = FlatLayer::kAlignment;
  return (DataStart() + data_->Size() + kUnit - 1) / kUnit * kUnit;
}

void FlatFile::Read(int64_t offset, int64_t size, FuseFiles::Reply reply) {
  const int64_t head_size = std::clamp<int64_t>(DataStart() - offset, 0, size);
  const int64_t data_offset = offset + head_size - DataStart();
  const int64_t data_size = std::clamp<int64_t>(data_->Size() - data_offset, 0, size - head_size);
  const FuseFiles::Piece before{metadata_.owner,
                                metadata_.bytes.substr(std::min(offset, DataStart()), head_size)};
  const auto zeros = std::make_shared<const std::string>(size - head_size - data_size, '\0');
  const FuseFiles::Piece padding{zeros, *zeros};
  if (data_size == 0) return reply({before, padding});
  data_->Read(data_offset, data_size,
              [before, padding, reply = std::move(reply)](std::vector<FuseFiles::Piece> pieces) {
                if (!pieces.empty()) {
                  pieces.insert(pieces.begin(), before);
                  pieces.push_back(padding);
                }
                reply(std::move(pieces));
              });
}

}  // namespace dsec::loader
