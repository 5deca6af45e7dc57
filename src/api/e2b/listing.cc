#include "api/e2b/listing.h"

#include <algorithm>

#include "api/e2b/describe.h"
#include "api/e2b/templates/times.h"
#include "api/native/query.h"
#include "base/text.h"
#include "http/router.h"

namespace dsec::e2b {
namespace {

// A query within the query, whose names and values are encoded once more.
Result<StringMap> ParseMetadata(const std::string& text) {
  DSEC_LET(const http::Pairs pairs, http::ParseQuery(text));
  StringMap metadata;
  for (const auto& [name, value] : pairs) {
    DSEC_LET(const http::Pairs inner,
             http::ParseQuery(std::string(name).append("=").append(value)));
    metadata.insert(inner.begin(), inner.end());
  }
  return metadata;
}

Result<> ParseStates(const std::string& text, Listing& listing) {
  if (text.empty()) return {};
  listing.running = listing.paused = false;
  for (const std::string_view state : Split(text, ',')) {
    if (state != "running" && state != "paused")
      return Fail(Code::kInvalidArgument, "a state is running or paused");
    (state == "running" ? listing.running : listing.paused) = true;
  }
  return {};
}

// Some clients repeat the parameter, and some put commas between.
std::string JoinStates(const std::string& query, std::string& rest) {
  std::string states;
  for (const std::string_view part : Split(query, '&')) {
    const bool is_state = part.starts_with("state=");
    std::string& target = is_state ? states : rest;
    if (!target.empty()) target += is_state ? ',' : '&';
    target += is_state ? part.substr(part.find('=') + 1) : part;
  }
  return states;
}

}  // namespace

Result<Listing> Listing::Parse(const http::Request& request) {
  constexpr size_t kUsualPage = 100;
  std::string text;
  const std::string states = JoinStates(request.query, text);
  text += (text.empty() ? "state=" : "&state=") + states;
  DSEC_LET(
      const native::Query query,
      native::Query::Parse(text, "metadata state startedAfter template order limit nextToken"));
  const bool paged = request.path.find("/v2/") != std::string::npos;
  Listing listing{.paused = paged, .template_id = query.Text("template")};
  DSEC_LET(listing.metadata, ParseMetadata(query.Text("metadata")));
  DSEC_TRY(ParseStates(query.Text("state"), listing));
  DSEC_LET(listing.limit, query.Limit(paged ? kUsualPage : SIZE_MAX - 1));
  const std::string order = query.Text("order");
  if (!order.empty() && order != "asc" && order != "desc")
    return Fail(Code::kInvalidArgument, "order is asc or desc");
  listing.newest_first = order != "asc";
  if (const std::string time = query.Text("startedAfter"); !time.empty()) {
    const std::optional<double> parsed = ParseTime(time);
    if (!parsed)
      return Fail(Code::kInvalidArgument, "startedAfter must be a time like 2030-01-31T12:00:00Z");
    listing.started_after = *parsed;
  }
  if (const std::string token = query.Text("nextToken"); !token.empty()) {
    listing.after = native::PlaceOf(token);
    if (!listing.after)
      return Fail(Code::kInvalidArgument, "nextToken is not from an earlier page");
  }
  return listing;
}

Task<std::vector<Listing::Item>> Listing::Find(const Call& call, SandboxService& sandboxes) const {
  const SandboxFilter filter{.labels = metadata};
  DSEC_CO_LET(std::vector<SandboxInfo> found, co_await sandboxes.List(call.Who(), filter));
  if (newest_first) std::ranges::reverse(found);
  std::vector<Item> items;
  for (const SandboxInfo& info : found) {
    ListPlace place = PlaceInList(info.created_at, info.id);
    const bool wanted = (info.state == SandboxState::kPaused ? paused : running) &&
                        info.created_at > started_after &&
                        (template_id.empty() || template_id == TemplateOf(info));
    if (!wanted || (after && !Precedes(*after, place))) continue;
    items.push_back({std::move(place), ListedFields(info, call.GetSettings()).Finish()});
    if (items.size() > limit) break;
  }
  co_return items;
}

http::Response Listing::Page(std::vector<Item> items) const {
  std::ranges::sort(items,
                    [&](const Item& a, const Item& b) { return Precedes(a.place, b.place); });
  http::Response response{.content_type = "application/json"};
  if (items.size() > limit) {
    items.resize(limit);
    response.headers.emplace_back("X-Next-Token", native::CursorAt(items.back().place));
  }
  std::vector<Json> sandboxes(items.size());
  std::ranges::transform(items, sandboxes.begin(), &Item::sandbox);
  response.body = JsonOf(sandboxes).text;
  return response;
}

}  // namespace dsec::e2b
