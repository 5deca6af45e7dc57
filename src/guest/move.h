#pragma once

#include <string>

#include "base/result.h"

namespace dsec::guest {

// As rename(2), but makes the target's missing parents.
Result<> Move(const std::string& path, const std::string& target);

}  // namespace dsec::guest
