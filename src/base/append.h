#pragma once

#include <string>
#include <string_view>

namespace dsec {

// For the pieces of a large stream. glibc copies more than this step with `rep movsb`, which on
// AMD's processors is ten times slower if the target lies just after the source within a page.
// Equal buffers from the heap lie just so.
inline void AppendInSteps(std::string& text, std::string_view bytes) {
  constexpr size_t kStep = 2048;
  text.reserve(text.size() + bytes.size());
  for (size_t at = 0; at < bytes.size(); at += kStep) text.append(bytes.substr(at, kStep));
}

}  // namespace dsec
