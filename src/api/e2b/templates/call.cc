#include "api/e2b/templates/call.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/json/object.hpp>

#include "api/native/body.h"
#include "base/text.h"

namespace dsec::e2b::templates {
namespace {

constexpr std::string_view kJson = "application/json";
constexpr size_t kPageSize = 100;

// Sorts as text, and is a page's token.
std::string PlaceOf(const Row& row) {
  return fmt::format("{:019}-{}", INT64_MAX - std::llround(std::max(row.time, 0.0) * 1e6),
                     Hex(row.key));
}

}  // namespace

Task<boost::json::object> Call::ReadBody() {
  native::RequestBody bytes(exchange);
  const native::JsonBody body{bytes, exchange.Head().content_length,
                              workshop.parts.settings.server};
  co_return co_await native::ReadObject(body);
}

std::string Call::Parameter(std::string_view name) const {
  const auto found = std::ranges::find(query, name, &http::Pairs::value_type::first);
  return found == query.end() ? "" : found->second;
}

std::vector<std::string> Call::Parameters(std::string_view name) const {
  std::vector<std::string> values;
  for (const auto& [key, list] : query) {
    if (key != name) continue;
    for (const std::string_view value : Split(list, ',')) values.emplace_back(value);
  }
  return values;
}

Result<size_t> Call::Number(std::string_view name, size_t usual) const {
  const std::string text = Parameter(name);
  if (text.empty()) return usual;
  const int64_t number = ParseInt(text).value_or(-1);
  if (number >= 0) return static_cast<size_t>(number);
  return Fail(Code::kInvalidArgument, fmt::format("{} must be a number, 0 or more", name));
}

Task<> Call::Reply(int status, Json json) {
  return exchange.Send({status, kJson, std::move(json.text)});
}

Task<> Call::Reply(int status) { return exchange.Send({.status = status}); }

Task<> Call::ReplyPage(std::vector<Row> rows) {
  DSEC_CO_LET(const size_t limit, Number("limit", kPageSize));
  const std::string after = Parameter("nextToken");
  if (limit == 0 || after.find_first_not_of("0123456789abcdef-") != std::string::npos) {
    co_return Fail(Code::kInvalidArgument, "limit must be 1 or more, and nextToken a page's token");
  }
  std::map<std::string, Json> sorted;
  for (Row& row : rows) sorted[PlaceOf(row)] = std::move(row.json);
  std::vector<Json> page;
  auto next = sorted.upper_bound(after);
  for (; next != sorted.end() && page.size() < limit; ++next) page.push_back(next->second);
  http::Response response{200, kJson, ArrayOf(page).text};
  if (next != sorted.end()) response.headers.emplace_back("X-Next-Token", std::prev(next)->first);
  co_return co_await exchange.Send(std::move(response));
}

Json ArrayOf(const std::vector<Json>& items) {
  Json array;
  AppendJson(array.text, items);
  return array;
}

}  // namespace dsec::e2b::templates
