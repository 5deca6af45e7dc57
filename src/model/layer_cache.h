#pragma once

#include <optional>
#include <string>

#include "model/layer_mounts.h"

namespace dsec {

// Mounts that keep what they have fetched from the store.
class CachingMounts : public LayerMounts {
 public:
  // The chunk or index with that hash, if this node has it. Blocks; safe from any thread.
  virtual std::optional<std::string> Cached(const std::string& hash) const = 0;
};

}  // namespace dsec
