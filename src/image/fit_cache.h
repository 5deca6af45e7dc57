#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/loop.h"
#include "model/image.h"
#include "model/layer_cache.h"
#include "model/settings.h"
#include "store/store.h"

namespace dsec::image {

// Fits each stack once, however many creates ask for it.
class FitCache {
 public:
  FitCache(store::Store shared, CachingMounts& mounts, ImageSettings limits)
      : store_(std::move(shared)), mounts_(mounts), limits_(limits) {}

  // As ImageService::Fit. The result has every layer mounted, and so pinned: no clean-up takes one
  // while its create or call waits in a queue, even if the name moves.
  Task<ImageHold> Fit(std::string project, std::vector<ImageInfo>& images);

 private:
  struct Fitting {
    std::optional<Result<>> result;
    Condition ended;
    std::vector<std::vector<LayerInfo>> layers;  // Of each image above the base.
    // No name keeps these from a clean-up, so they are sure to exist only while mounted.
    std::vector<std::string> derived;
  };

  Task<MountedLayers> MountAll(const std::vector<ImageInfo>& images);
  // Mounts the layers as they were given, and those that it derives.
  Task<MountedLayers> FitAnew(const std::string& project, const std::vector<ImageInfo>& images,
                              Fitting& fitting);
  // Mounts the derived layers; kNotFound if a clean-up has taken one.
  Task<MountedLayers> MountAgain(const std::string& project, const Fitting& fitting);
  Result<MountedLayers> Work(const std::string& project, const std::vector<ImageInfo>& images,
                             Fitting& fitting) const;

  const store::Store store_;
  CachingMounts& mounts_;
  const ImageSettings limits_;
  std::map<std::string, std::shared_ptr<Fitting>> known_;
  Workers workers_{8};
};

}  // namespace dsec::image
