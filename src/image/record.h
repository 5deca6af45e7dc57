#pragma once

#include <string>
#include <string_view>

#include "model/image.h"

// What the shared store holds under an image's name. docs/formats.md has the encoding.
namespace dsec::image {

// Covers the layers and the settings, but not the name or the time.
std::string ImageDigest(const ImageInfo& image);
// `image` with this full name, its digest and the present time.
ImageInfo Stamped(ImageInfo image, std::string name);

std::string EncodeRecord(const ImageInfo& image);
Result<ImageInfo> DecodeRecord(std::string name, std::string_view record);

}  // namespace dsec::image
