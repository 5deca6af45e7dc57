#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/fd.h"
#include "image/layer_store.h"
#include "model/image.h"
#include "model/settings.h"

namespace dsec::image {

struct Conversion {
  std::string name;     // In full.
  std::string scratch;  // An empty folder beside the store, which the caller removes afterwards.
  ImageSettings limits;
  // Called often. An error from it ends the conversion.
  std::function<Result<>(const Progress&)> report;
  ImportOptions options;
};

// Turns the file `archive`, or a bootable disk, into layers and returns the image that they make.
// The store gains nothing until all of the archive has been checked. Blocks.
Result<ImageInfo> Convert(Fd archive, const Conversion& conversion, const LayerStore& store);

// How many of an OCI image's layers, from the lowest, Convert would take from the store. Blocks.
Result<int> ConvertedLayers(const std::vector<std::string>& diff_ids, const LayerStore& store);

}  // namespace dsec::image
