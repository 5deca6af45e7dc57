#pragma once

#include <cstddef>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "base/json_writer.h"
#include "base/loop.h"
#include "model/image.h"

namespace dsec::native {

// Between a long operation and its response, which may be slow to take the lines. What it holds is
// bounded.
class Feed {
 public:
  static constexpr size_t kMaxUnsentLog = 16 << 20;

  // Of the unsent reports of one step, only the latest is kept.
  ProgressSink Sink();
  // Past kMaxUnsentLog text is dropped, and a line of the log says how much.
  void Log(std::string_view text);
  // Is never dropped, and so waits until the response has taken it.
  boost::asio::awaitable<void> Send(Json line);

  std::optional<Json> TakeLine();
  Condition& Changed() { return changed_; }

 private:
  struct Text {
    std::string kept;
    size_t dropped = 0;  // After it.
  };

  std::deque<std::variant<Progress, Text, Json>> unsent_;
  size_t unsent_log_ = 0;
  Condition changed_;
  Condition emptied_;
};

}  // namespace dsec::native
