#pragma once

#include <string>
#include <vector>

#include "base/result.h"

namespace dsec::cli::top {

enum class Style : uint8_t { kPlain, kInverse, kAlarm };

struct Row {
  std::string text;  // Printable.
  Style style = Style::kPlain;
};

// While this lives, standard output shows the terminal's alternate screen, and keys arrive at once
// and unechoed. Both are undone for Ctrl-Z and before a fatal signal too; after Ctrl-Z, SIGWINCH
// asks for a new drawing. There is one at a time.
class Screen {
 public:
  Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;
  ~Screen();

  size_t Height() const;
  // What does not fit is cut off.
  Result<> Draw(const std::vector<Row>& rows) const;
};

}  // namespace dsec::cli::top
