#include "cli/top/panel.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/clock.h"
#include "cli/display/format.h"
#include "cli/display/printable.h"

namespace dsec::cli::top {
namespace {

// An arrow or the like is ESC, "[" or "O", digits, and a last byte.
size_t KeySize(std::string_view keys) {
  if (!keys.starts_with("\x1b[") && !keys.starts_with("\x1bO")) return 1;
  return std::min(keys.find_first_not_of("0123456789;", 2), keys.size() - 1) + 1;
}

}  // namespace

void Panel::Update(Result<Snapshot> next) {
  trouble_ = next ? "" : Printable(next.error().message);
  if (next) snapshot_ = std::move(*next);
}

bool Panel::Press(std::string_view keys) {
  while (!keys.empty()) {
    const std::string_view key = keys.substr(0, KeySize(keys));
    if (key == "q") return false;
    PressOne(key.size() > 2 ? key.substr(1) : key);
    keys.remove_prefix(key.size());
  }
  return true;
}

void Panel::PressOne(std::string_view key) {
  auto view = static_cast<size_t>(view_);
  if (key == "\t") view = (view + 1) % kViewNames.size();
  for (size_t i = 0; i < kViewNames.size(); ++i) {
    if (key == kViewNames.at(i).substr(0, 1)) view = i;
  }
  const bool sorts = key == "c" || key == "m";
  if (sorts) question_.by_memory = key == "m";
  if (sorts || static_cast<View>(view) != view_) scrolled_ = 0;
  view_ = static_cast<View>(view);
  if (key == "[A" || key == "OA") --scrolled_;
  if (key == "[B" || key == "OB") ++scrolled_;
  if (key == "[5~") scrolled_ -= page_;
  if (key == "[6~") scrolled_ += page_;
}

std::string Panel::Legend(size_t shown, size_t all) const {
  std::string legend;
  for (size_t i = 0; i < kViewNames.size(); ++i) {
    const std::string_view name = kViewNames.at(i);
    legend += fmt::format("[{}]{} ", name.front(), name.substr(1));
  }
  legend += " sort: [c]pu [m]emory  [q]uit";
  if (shown < all) legend += fmt::format("  {}-{} of {}", scrolled_ + 1, scrolled_ + shown, all);
  return legend;
}

std::vector<Row> Panel::Lay(size_t height) {
  std::vector<Row> rows;
  for (std::string& line : Summary(snapshot_, question_)) rows.push_back({std::move(line)});
  rows.emplace_back();
  if (!trouble_.empty()) {
    const std::string age = FormatAge(WallTime() + snapshot_.lead - snapshot_.taken_at);
    rows.back() = {fmt::format("figures are {} old: {}", age, trouble_), Style::kAlarm};
  }
  const Lines table = Table(view_, snapshot_, question_);
  const ptrdiff_t all = std::ssize(table) - 1;
  rows.push_back({table.front(), all > 0 ? Style::kInverse : Style::kPlain});
  page_ = std::max<ptrdiff_t>(static_cast<ptrdiff_t>(height) - std::ssize(rows) - 1, 0);
  const ptrdiff_t shown = std::min(page_, all);
  scrolled_ = std::clamp<ptrdiff_t>(scrolled_, 0, all - shown);
  for (ptrdiff_t i = 1; i <= shown; ++i) rows.push_back({table[scrolled_ + i]});
  if (rows.size() < height) {
    rows.resize(height);
    rows.back() = {Legend(shown, all), Style::kInverse};
  }
  return rows;
}

}  // namespace dsec::cli::top
