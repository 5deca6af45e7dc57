#pragma once

#include "image/layer_builder.h"

// Makes the one layer of a bootable disk.
namespace dsec::image {

// Adds the `size` bytes of `disk` as kDiskFile. Its stretches of zeros become holes.
Result<> AddDiskFile(LayerBuilder& builder, Input& disk, int64_t size);

}  // namespace dsec::image
