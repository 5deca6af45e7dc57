#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "guest/sandbox.h"

namespace dsec::guest {

// Each with its name from wire::role.
using Descriptors = std::vector<std::pair<std::string_view, Fd>>;

// For a program that a jail has just started, whose arguments name its descriptors. It becomes
// untraceable, and takes `name`.
Result<Descriptors> Arrive(const char* name, std::span<char*> roles);

struct Holdings {
  Sandbox sandbox;
  Fd listener;
  Fd child_signals;
};

// Leaves the standard streams on /dev/null, which tells whoever started this process that it has.
Result<Holdings> TakeHold(Descriptors descriptors);

}  // namespace dsec::guest
