#pragma once

#include "backend/container/carrier.h"
#include "jail/disk_pool.h"
#include "model/backend.h"

// The folders that packing and carrying work on.
namespace dsec::container {

std::vector<std::string> PathsOf(const MountedLayers& layers);

bool IsDisk(const MountedLayer& layer);

// What a pack takes: `upper` over `layers`, without the files that dsec lays over the image.
Overlay OverlayToPack(std::string upper, const MountedLayers& layers, const StringMap& laid_over);

// For a plan with a carry, but for the target's folder. `source` are the layers of what it is from,
// and `source_disk` is the disk of the pool that has that one's upper directory.
CarrySites SitesFor(const Backend::Plan& plan, const MountedLayers& layers,
                    const MountedLayers& source, const jail::DiskPool& pool,
                    const std::string& source_disk);

}  // namespace dsec::container
