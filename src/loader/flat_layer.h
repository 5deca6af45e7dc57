#pragma once

#include <memory>

#include "base/fd.h"
#include "loader/fuse_files.h"
#include "model/layer_mounts.h"

namespace dsec::loader {

// A layer as the one file that FlatLayer describes. The host caches it, for all VMs to share.
class FlatFile : public FuseFiles::File {
 public:
  FlatFile(Fd metadata, int64_t metadata_size, std::shared_ptr<FuseFiles::File> data)
      : metadata_(std::move(metadata)), metadata_size_(metadata_size), data_(std::move(data)) {}

  int64_t DataStart() const { return metadata_size_; }
  int64_t Size() const override;
  bool Cached() const override { return true; }
  void Read(int64_t offset, int64_t size, FuseFiles::Reply reply) override;

 private:
  const Fd metadata_;
  const int64_t metadata_size_;
  const std::shared_ptr<FuseFiles::File> data_;
};

}  // namespace dsec::loader
