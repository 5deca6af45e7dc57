#include "image/input.h"

#include <unistd.h>

#include <algorithm>

namespace dsec::image {

bool IsZeros(std::string_view bytes) {
  // Comparing with itself one byte on goes at memcmp's speed.
  return bytes.empty() || (bytes.front() == '\0' && bytes.starts_with(bytes.substr(1)));
}

Result<size_t> Input::Fill(std::span<char> buffer) {
  size_t used = 0;
  while (used < buffer.size()) {
    DSEC_LET(const size_t count, Read(buffer.subspan(used)));
    if (count == 0) break;
    used += count;
  }
  return used;
}

Result<> Input::Drain() {
  std::string buffer(64 << 10, '\0');
  while (true) {
    DSEC_LET(const size_t count, Read(buffer));
    if (count == 0) return {};
  }
}

Result<size_t> ExtentInput::Read(std::span<char> buffer) {
  if (left_.size == 0) return 0;
  const size_t wanted = std::min<size_t>(buffer.size(), left_.size);
  const ssize_t count = TEMP_FAILURE_RETRY(pread(left_.fd, buffer.data(), wanted, left_.offset));
  if (count < 0) return SystemFailure("read an image's data");
  if (count == 0) return Fail(Code::kInternal, "a file of image data is shorter than recorded");
  left_.offset += count;
  left_.size -= count;
  return count;
}

Result<size_t> WatchedInput::Read(std::span<char> buffer) {
  DSEC_LET(const size_t count, source_.Read(buffer));
  DSEC_TRY(watch_({buffer.data(), count}));
  return count;
}

}  // namespace dsec::image
