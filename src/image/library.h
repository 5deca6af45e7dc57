#pragma once

#include <memory>
#include <string>

#include "base/loop.h"
#include "model/image.h"
#include "model/layer_cache.h"
#include "model/settings.h"
#include "store/store.h"

namespace dsec {

// Keeps names and layers in `shared`, and converts under `data_dir`, where it first clears away the
// imports that an earlier server left unfinished. `loop` and `mounts` must outlive the result.
Result<std::unique_ptr<ImageService>> OpenImageLibrary(Loop& loop, store::Store shared,
                                                       CachingMounts& mounts,
                                                       const std::string& data_dir,
                                                       ImageSettings settings);

}  // namespace dsec
