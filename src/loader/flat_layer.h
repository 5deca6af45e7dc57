#pragma once

#include <memory>

#include "loader/fuse_files.h"
#include "model/layer_mounts.h"

namespace dsec::loader {

// A layer as the one file that FlatLayer describes. The host caches it, for all VMs to share.
class FlatFile : public FuseFiles::File {
 public:
  // The metadata is mapped, since the threads that read have no descriptor but their own.
  static Result<std::shared_ptr<FlatFile>> Make(int metadata, int64_t metadata_size,
                                                std::shared_ptr<FuseFiles::File> data);

  int64_t DataStart() const { return std::ssize(metadata_.bytes); }
  int64_t Size() const override;
  bool Cached() const override { return true; }
  void Read(int64_t offset, int64_t size, FuseFiles::Reply reply) override;

 private:
  FuseFiles::Piece metadata_;
  std::shared_ptr<FuseFiles::File> data_;
};

}  // namespace dsec::loader
