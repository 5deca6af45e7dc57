#pragma once

#include <string>

#include "backend/vm/kernels.h"
#include "base/fd.h"
#include "model/settings.h"

namespace dsec::vm {

// All the files that machines of one flavour run on, copied from the host, so that an upgrade there
// changes nothing under a machine that is running or paused. Its name is a hash of what went in.
struct Kit {
  // Within Root().
  static constexpr const char* kQemu = "/qemu/qemu-system-x86_64";
  static constexpr const char* kFirmware = "/qemu";
  static constexpr const char* kKernel = "/kernel";
  static constexpr const char* kInitrd = "/initrd";

  std::string folder;
  Fd hold;

  // The root of a machine's jail.
  std::string Root() const { return folder + "/root"; }
  // The disk for slot::kExtras. A microVM has none.
  std::string Extras() const { return folder + "/extras"; }
};

// Blocks.
Result<Kit> PrepareKit(Flavour flavour, const VmSettings& settings, const std::string& cache);

// Fails, naming it, if a program is missing that a machine needs.
Result<> CheckTools();

}  // namespace dsec::vm
