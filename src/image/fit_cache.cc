#include "image/fit_cache.h"

#include <algorithm>

#include "base/sha256.h"
#include "image/fit.h"
#include "model/composition.h"

namespace dsec::image {
namespace {

constexpr size_t kMaxFittings = 16384;

std::string KeyOfStack(const std::vector<ImageInfo>& images) {
  Sha256 hash;
  for (const ImageInfo& image : images) hash.Update(image.digest);
  return hash.Finish();
}

std::vector<std::string> DigestsIn(const std::vector<ImageInfo>& images) {
  std::vector<std::string> digests;
  for (const ImageInfo& image : images) {
    for (const LayerInfo& layer : image.layers) digests.push_back(layer.digest);
  }
  return digests;
}

}  // namespace

Task<ImageHold> FitCache::Fit(std::string project, std::vector<ImageInfo>& images) {
  const std::string key = KeyOfStack(images);
  const auto forget = [&](const std::shared_ptr<Fitting>& fitting) {
    if (const auto it = known_.find(key); it != known_.end() && it->second == fitting) {
      known_.erase(it);
    }
  };
  Result<MountedLayers> derived;  // Kept until all are mounted.
  while (images.size() > 1) {
    if (known_.size() >= kMaxFittings && !known_.contains(key)) known_.erase(known_.begin());
    const auto [place, is_new] = known_.try_emplace(key, std::make_shared<Fitting>());
    const std::shared_ptr<Fitting> fitting = place->second;
    if (is_new) {
      derived = co_await FitAnew(project, images, *fitting);
      fitting->result = derived ? Ok() : Fail(derived.error());
      fitting->ended.NotifyAll();
    }
    if (!fitting->result) co_await fitting->ended.Wait();
    if (const Result<>& result = *fitting->result; !result) {
      forget(fitting);
      co_return Fail(result.error());
    }
    if (!is_new) derived = co_await MountAgain(project, *fitting);
    if (derived) {
      for (size_t i = 1; i < images.size(); ++i) images[i].layers = fitting->layers[i - 1];
      break;
    }
    if (derived.error().code != Code::kNotFound) co_return Fail(derived.error());
    forget(fitting);
  }
  DSEC_CO_LET(MountedLayers mounted, co_await MountAll(images));
  co_return std::make_shared<MountedLayers>(std::move(mounted));
}

Task<MountedLayers> FitCache::MountAll(const std::vector<ImageInfo>& images) {
  return mounts_.AcquireAll(DigestsIn(images));
}

Task<MountedLayers> FitCache::FitAnew(const std::string& project,
                                      const std::vector<ImageInfo>& images, Fitting& fitting) {
  DSEC_CO_TRY(Flatten(images, limits_));  // It checks the number of layers.
  // Mounting rides out an outage, and brings the metadata into the cache.
  DSEC_CO_LET(MountedLayers mounted, co_await MountAll(images));
  auto work = [&] { return Work(project, images, fitting); };
  Result<MountedLayers> derived = co_await workers_.Run(work);
  if (!derived) {
    // The caller's names were right, so what the store lacks is not the caller's fault.
    if (derived.error().code == Code::kNotFound) derived.error().code = Code::kLayerUnavailable;
    co_return derived;
  }
  mounted.insert(mounted.end(), derived->begin(), derived->end());
  co_return mounted;
}

Task<MountedLayers> FitCache::MountAgain(const std::string& project, const Fitting& fitting) {
  MountedLayers mounted;
  for (const std::string& digest : fitting.derived) mounted.push_back(mounts_.Find(digest));
  if (std::ranges::count(mounted, nullptr) == 0) co_return mounted;
  auto mount = [&]() -> Result<> {
    const LayerStore layers(store_, project);
    // While the store is down, the cache may have them.
    const Result<> kept = layers.Keep(fitting.derived);
    if (!kept && kept.error().code == Code::kNotFound) return Fail(kept.error());
    for (size_t i = 0; i < mounted.size(); ++i) {
      DSEC_LET(mounted[i], mounts_.Acquire(fitting.derived[i]));
    }
    return {};
  };
  DSEC_CO_TRY(co_await workers_.Run(mount));
  co_return mounted;
}

Result<MountedLayers> FitCache::Work(const std::string& project,
                                     const std::vector<ImageInfo>& images, Fitting& fitting) const {
  const std::vector<std::string> digests = DigestsIn(images);
  const LayerStore layers(store_, project, &mounts_);
  DSEC_LET(const auto fitted, image::Fit(images, layers));
  MountedLayers mounted;
  for (const ImageInfo& image : std::span(fitted).subspan(1)) {
    for (const LayerInfo& layer : fitting.layers.emplace_back(image.layers)) {
      if (std::ranges::count(digests, layer.digest) > 0) continue;
      fitting.derived.push_back(layer.digest);
      DSEC_LET(mounted.emplace_back(), mounts_.Acquire(layer.digest));
    }
  }
  return mounted;
}

}  // namespace dsec::image
