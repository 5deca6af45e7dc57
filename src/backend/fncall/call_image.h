#pragma once

#include <string>
#include <vector>

#include "model/call.h"
#include "model/image.h"
#include "model/settings.h"

namespace dsec::fncall {

// What the names of a program's image and layers stand for now.
struct CallImage {
  ImageInfo flat;                    // All of them as one, under the image's name.
  std::vector<std::string> digests;  // The image's, and then each layer's.
  ImageHold hold;
};

Task<CallImage> ResolveImage(ImageService& images, const Caller& caller, const Program& program,
                             const Settings& settings);

}  // namespace dsec::fncall
