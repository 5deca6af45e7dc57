#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/settings.h"

namespace dsec::cli {

struct HostCheck {
  enum class Status : uint8_t { kOk, kWarning, kFailed };

  std::string name;
  Status status = Status::kOk;
  std::string detail;
  std::string remedy;  // Unless it is fine.
};

// Tries each feature rather than trusting a version number, and ends by starting a real sandbox in
// a scratch folder. The process must have no threads yet, and ends up in a mount namespace of its
// own. With `try_kvm` it also finds out, if that is not known, whether KVM can boot a machine.
std::vector<HostCheck> CheckHost(const Settings& settings, bool try_kvm);

}  // namespace dsec::cli
