#pragma once

#include <string>

#include "backend/vm/kernels.h"
#include "model/sandbox.h"

namespace dsec::vm {

// What a later server needs to know of a machine. It is a file on the cell's disk.
struct Profile {
  static constexpr const char* kFile = "machine";

  Flavour flavour = Flavour::kMicro;
  Limits limits;
  Accelerator accelerator;
  std::string fingerprint;  // Of its shape and its devices.
};

// Both block.
Result<> WriteProfile(const std::string& path, const Profile& profile);
Result<Profile> ReadProfile(const std::string& path);

}  // namespace dsec::vm
