#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "api/native/call.h"

namespace dsec::native {

// How the sandboxes of a batch are made, on a node or through a gateway.
struct BatchWork {
  // Returns the sandbox. `json` is the same spec as the caller wrote it, but for its op_id.
  std::function<Task<Json>(const SandboxSpec& spec, std::string_view json)> create;
  std::function<Task<>(std::string id)> stop;
  int at_once = 1;
  double rate = kForever;  // What quotas allow a second.
};

Task<> ServeBatch(Call& call, const BatchWork& work);

}  // namespace dsec::native
