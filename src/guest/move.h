#pragma once

#include <string>

#include "base/result.h"

namespace dsec::guest {

// As rename(2), but makes the target's missing parents, and also moves a directory of the image.
Result<> Move(const std::string& path, const std::string& target);

}  // namespace dsec::guest
