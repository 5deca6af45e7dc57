#include "loader/flat_layer.h"

#include <algorithm>

#include "base/files.h"

namespace dsec::loader {
namespace {

FuseFiles::Piece Owning(std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return {owner, *owner};
}

}  // namespace

int64_t FlatFile::Size() const {
  constexpr int64_t kUnit = FlatLayer::kAlignment;
  return (metadata_size_ + data_->Size() + kUnit - 1) / kUnit * kUnit;
}

void FlatFile::Read(int64_t offset, int64_t size, FuseFiles::Reply reply) {
  const int64_t head_size = std::clamp<int64_t>(metadata_size_ - offset, 0, size);
  const int64_t data_offset = offset + head_size - metadata_size_;
  const int64_t data_size = std::clamp<int64_t>(data_->Size() - data_offset, 0, size - head_size);
  Result<std::string> head = ReadAt(metadata_.Get(), offset, head_size);
  if (!head || std::ssize(*head) != head_size) return reply({});
  const FuseFiles::Piece before = Owning(std::move(*head));
  const FuseFiles::Piece padding = Owning(std::string(size - head_size - data_size, '\0'));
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
