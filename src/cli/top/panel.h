#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cli/top/screen.h"
#include "cli/top/views.h"

namespace dsec::cli::top {

// What the live view shows, and how keys change that.
class Panel {
 public:
  Panel(Question question, Snapshot first)
      : question_(std::move(question)), snapshot_(std::move(first)) {}

  const Question& Asked() const { return question_; }
  const Snapshot& Shown() const { return snapshot_; }

  // After a failure, the last figures stay, beneath a warning.
  void Update(Result<Snapshot> next);
  // False if one of them quits.
  bool Press(std::string_view keys);
  std::vector<Row> Lay(size_t height);

 private:
  void PressOne(std::string_view key);
  std::string Legend(size_t shown, size_t all) const;

  Question question_;
  Snapshot snapshot_;
  std::string trouble_;
  View view_ = View::kSandboxes;
  ptrdiff_t scrolled_ = 0;
  ptrdiff_t page_ = 1;
};

}  // namespace dsec::cli::top
