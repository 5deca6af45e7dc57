#pragma once

#include "image/input.h"

namespace dsec::image {

// For tests. The bytes must outlive it.
class StringInput : public Input {
 public:
  explicit StringInput(std::string_view bytes) : left_(bytes) {}
  Result<size_t> Read(std::span<char> buffer) override {
    const size_t count = left_.copy(buffer.data(), buffer.size());
    left_.remove_prefix(count);
    return count;
  }

 private:
  std::string_view left_;
};

}  // namespace dsec::image
