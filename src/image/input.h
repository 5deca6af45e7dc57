#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "base/result.h"

namespace dsec::image {

bool IsZeros(std::string_view bytes);

// A blocking stream of bytes.
class Input {
 public:
  virtual ~Input() = default;
  // Returns 0 only at the end. `buffer` is not empty.
  virtual Result<size_t> Read(std::span<char> buffer) = 0;
  // Passes over the zeros that come next, as far as they are known without reading, and counts
  // them.
  virtual Result<int64_t> SkipHole() { return 0; }

  // Returns less than the buffer's size only at the end.
  Result<size_t> Fill(std::span<char> buffer);
  // Reads and drops the rest.
  Result<> Drain();
};

// A stretch of a file that someone else holds open.
struct Extent {
  int fd = -1;
  int64_t offset = 0;
  int64_t size = 0;
};

class ExtentInput : public Input {
 public:
  explicit ExtentInput(Extent extent) : left_(extent) {}
  Result<size_t> Read(std::span<char> buffer) override;

 private:
  Extent left_;
};

// Shows each piece to `watch` on its way through. An error from `watch` fails the read.
class WatchedInput : public Input {
 public:
  using Watch = std::function<Result<>(std::string_view)>;
  WatchedInput(Input& source, Watch watch) : source_(source), watch_(std::move(watch)) {}
  Result<size_t> Read(std::span<char> buffer) override;

 private:
  Input& source_;
  Watch watch_;
};

}  // namespace dsec::image
