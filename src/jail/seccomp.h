#pragma once

#include <string>

#include "base/result.h"

// The allowlist, as BPF programs for InstallFilter.
namespace dsec::jail {

// It allows setns, with which a warm interpreter joins each call.
Result<std::string> CompileCallFilter();

// A container is under both. The kernel compiles a filter each time that it is installed, so the
// long one is the spawner's, and inherited. The short one takes back what building a sandbox needs.
struct ContainerFilters {
  std::string spawner;
  std::string sandbox;
};
Result<ContainerFilters> CompileContainerFilters();

std::string NameOfSystemCall(int number);

}  // namespace dsec::jail
