#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/result.h"

// The distribution's kernels. Blocks.
namespace dsec::vm {

enum class Flavour : uint8_t {
  kMicro,      // Its small kernel for clouds.
  kFull,       // Its usual one, with every module.
  kOwnSystem,  // None: the machine boots from its disk.
};

struct Kernel {
  std::string root;  // Has boot/ and lib/modules/.
  std::string version;

  std::string Image() const { return root + "/boot/vmlinuz-" + version; }
  std::string Modules() const { return root + "/lib/modules/" + version; }
};

// From `chosen`, the setting vm.kernels, or else downloaded by apt into `cache`.
Result<Kernel> FindKernel(Flavour flavour, const std::string& chosen, const std::string& cache);

// The files of those that the agent needs before it has a disk, in the order of loading.
Result<std::vector<std::string>> DriversOf(const Kernel& kernel, Flavour flavour);

}  // namespace dsec::vm
