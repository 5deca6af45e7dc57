#include "api/native/query.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/text.h"
#include "http/router.h"

namespace dsec::native {
namespace {

Failure Bad(std::string_view name, std::string_view complaint) {
  return Fail(Code::kInvalidArgument, fmt::format("query parameter \"{}\" {}", name, complaint));
}

}  // namespace

Result<Query> Query::Parse(std::string_view text, std::string_view allowed) {
  DSEC_LET(http::Pairs pairs, http::ParseQuery(text));
  for (const auto& [name, value] : pairs) {
    if (allowed.empty()) return Bad(name, "is unknown; this request takes none");
    const std::vector<std::string_view> names = Split(allowed, ' ');
    if (std::ranges::find(names, name) == names.end()) {
      return Bad(name, fmt::format("is unknown; the parameters are {}", fmt::join(names, ", ")));
    }
    const bool repeats = name == "label" || name == "env";
    if (!repeats && std::ranges::count(pairs, name, &http::Pairs::value_type::first) > 1) {
      return Bad(name, "is given more than once");
    }
  }
  return Query(std::move(pairs));
}

std::string Query::Text(std::string_view name) const {
  const auto found = std::ranges::find(pairs_, name, &http::Pairs::value_type::first);
  return found == pairs_.end() ? "" : found->second;
}

Result<bool> Query::Flag(std::string_view name) const {
  const std::string text = Text(name);
  if (!text.empty() && text != "true" && text != "false") return Bad(name, "must be true or false");
  return text == "true";
}

Result<int64_t> Query::Offset(std::string_view name) const {
  const std::string text = Text(name);
  const int64_t offset = text.empty() ? 0 : ParseInt(text).value_or(-1);
  if (offset < 0) return Bad(name, "must be a whole number, 0 or more");
  return offset;
}

Result<std::optional<double>> Query::Number(std::string_view name) const {
  const std::string text = Text(name);
  if (text.empty()) return std::optional<double>();
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size() || !std::isfinite(number)) {
    return Bad(name, "must be a number");
  }
  return std::optional(number);
}

Result<StringMap> Query::Assignments(std::string_view name) const {
  StringMap values;
  for (const auto& [parameter, text] : pairs_) {
    if (parameter != name || text.empty()) continue;
    const size_t equals = text.find('=');
    if (equals == std::string::npos) return Bad(name, "must be KEY=VALUE");
    if (!values.emplace(text.substr(0, equals), text.substr(equals + 1)).second) {
      return Bad(name, "names one key more than once");
    }
  }
  return values;
}

Result<FileRef> Query::File() const {
  FileRef file{
      .path = Text("path"), .user = Text("user"), .op_id = Text("op_id"), .owner = Text("owner")};
  if (!file.user.empty() && !file.owner.empty()) return Bad("owner", "does not go with user");
  if (file.path.empty()) return Bad("path", "is required");
  return file;
}

Result<std::optional<int>> Query::Mode() const {
  const std::string text = Text("mode");
  if (text.empty()) return std::optional<int>();
  int mode = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), mode, 8);
  if (error != std::errc() || end != text.data() + text.size() || mode < 0 || mode > 07777) {
    return Bad("mode", "must be octal, from 0 to 7777");
  }
  return std::optional(mode);
}

Result<SandboxFilter> Query::Filter() const {
  SandboxFilter filter{.job = Text("job")};
  DSEC_LET(filter.include_ended, Flag("all"));
  DSEC_LET(filter.labels, Assignments("label"));
  DSEC_LET(filter.limit, Limit(filter.limit));
  DSEC_LET(filter.min_reward, Number("min_reward"));
  DSEC_LET(filter.max_reward, Number("max_reward"));
  filter.verdict = Text("verdict");
  if (!filter.verdict.empty() && filter.verdict != "none" && !GradingNamed(filter.verdict)) {
    return Bad("verdict", "must be graded, missing, malformed, timeout or none");
  }
  if (const std::string state = Text("state"); !state.empty()) {
    filter.state = SandboxStateNamed(state);
    if (!filter.state) return Bad("state", "must be running, paused, stopped or lost");
    filter.include_ended = *filter.state > SandboxState::kPaused;
  }
  const std::string order = Text("order");
  filter.newest_first = order == "newest";
  if (!order.empty() && order != "oldest" && !filter.newest_first) {
    return Bad("order", "must be oldest or newest");
  }
  const std::string cursor = Text("after");
  if (cursor.empty()) return filter;
  filter.after = PlaceOf(cursor);
  if (!filter.after) return Bad("after", "must be the \"next\" of an earlier page");
  return filter;
}

Result<size_t> Query::Limit(size_t usual) const {
  constexpr int64_t kLargestPage = 10000;
  const std::string text = Text("limit");
  if (text.empty()) return usual;
  const int64_t limit = ParseInt(text).value_or(0);
  if (limit >= 1 && limit <= kLargestPage) return limit;
  return Bad("limit", fmt::format("must be from 1 to {}", kLargestPage));
}

std::optional<ListPlace> PlaceOf(std::string_view cursor) {
  const std::vector<std::string_view> parts = Split(cursor, '.');
  const std::optional<int64_t> time = ParseInt(parts.front());
  if (!time || parts.size() != 2) return std::nullopt;
  return ListPlace(*time, parts.back());
}

std::string CursorAt(const ListPlace& place) {
  return fmt::format("{}.{}", place.first, place.second);
}

}  // namespace dsec::native
