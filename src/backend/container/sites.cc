#include "backend/container/sites.h"

#include <algorithm>

#include "model/disk_image.h"
#include "model/layer_mounts.h"

namespace dsec::container {

std::vector<std::string> PathsOf(const MountedLayers& layers) {
  std::vector<std::string> paths;
  for (const auto& layer : layers) paths.push_back(layer->path);
  return paths;
}

bool IsDisk(const MountedLayer& layer) {
  struct stat status{};
  return lstat((layer.path + "/").append(kDiskFile).c_str(), &status) == 0 &&
         S_ISREG(status.st_mode);
}

Overlay OverlayToPack(std::string upper, const MountedLayers& layers, const StringMap& laid_over) {
  Overlay overlay{
      .upper = std::move(upper),
      .lower = PathsOf(layers),
      .left_out = {"dev", "proc", "sys", "etc/hostname", "etc/hosts", "etc/resolv.conf"}};
  for (const auto& [path, content] : laid_over) overlay.left_out.insert(path.substr(1));
  return overlay;
}

CarrySites SitesFor(const Backend::Plan& plan, const MountedLayers& layers,
                    const MountedLayers& source, const jail::DiskPool& pool,
                    const std::string& source_disk) {
  const Carry& carry = *plan.carry;
  CarrySites sites{.source = {.lower = PathsOf(carry.from.empty() ? layers : source),
                              .left_out = {"dev", "proc", "sys"},
                              .fold_hard_links = false},
                   .target_layers = PathsOf(layers),
                   .most_from_layers = plan.limits.disk_mb << 20,
                   .check_room = [&pool] { return pool.CheckRoom(); }};
  if (!carry.from.empty()) sites.source.upper = pool.PathOfDisk(source_disk) + "/upper";
  for (const auto& [path, content] : plan.files) sites.source.left_out.insert(path.substr(1));
  for (const auto& layer : layers) {
    if (std::ranges::count(carry.toolkit, layer->digest) != 0) sites.toolkit.push_back(layer->path);
  }
  return sites;
}

}  // namespace dsec::container
