#include <algorithm>
#include <array>

#include "api/e2b/templates/call.h"
#include "api/e2b/templates/listing.h"
#include "api/native/fields.h"

namespace dsec::e2b::templates {
namespace {

const Limits& UsualLimits(const Call& call) { return call.workshop.parts.settings.sandbox.limits; }

// That of the first argument.
Task<TemplateView> View(Call& call) {
  const std::string id = Name::Of(call.arguments[0]).id;
  if (id.empty()) co_return NoSuchTemplate(call.arguments[0]);
  DSEC_CO_LET(auto views, co_await ViewTemplates(call.workshop, call.caller, id));
  if (views.empty()) co_return NoSuchTemplate(id);
  co_return std::move(views.front());
}

// Clients build what is not found here, so an unfinished build does not count.
Task<> FindAlias(Call& call) {
  const std::string& text = call.arguments[0];
  const Name name = Name::Of(text);
  const Result<Entry> entry = co_await FindTemplate(call.workshop, call.caller, text);
  if (!entry) {
    if (entry.error().code != Code::kNotFound || name.has_tag) co_return Fail(entry.error());
    DSEC_CO_LET(const auto tagged, co_await call.workshop.catalog.List(call.caller, name.id));
    if (tagged.empty()) co_return Fail(entry.error());
  }
  JsonObject reply;
  co_return co_await call.Reply(200,
                                reply.Add("templateID", name.id).Add("public", false).Finish());
}

Task<std::vector<Row>> TemplateRows(Call& call) {
  DSEC_CO_LET(const auto views, co_await ViewTemplates(call.workshop, call.caller, ""));
  const auto is_snapshot = [](const BuildView& build) { return !build.record.sandbox.empty(); };
  std::vector<Row> rows;
  for (const TemplateView& view : views) {
    if (std::ranges::all_of(view.builds, is_snapshot)) continue;
    rows.push_back({view.builds.back().created_at, view.id, Encode(view, UsualLimits(call))});
  }
  co_return rows;
}

Task<> ListPage(Call& call) {
  DSEC_CO_LET(std::vector<Row> rows, co_await TemplateRows(call));
  co_return co_await call.ReplyPage(std::move(rows));
}

Task<> ListAll(Call& call) {
  call.query = {{"limit", std::to_string(INT64_MAX)}};
  return ListPage(call);
}

Task<> Get(Call& call) {
  DSEC_CO_LET(const TemplateView view, co_await View(call));
  co_return co_await call.Reply(200, Encode(view, UsualLimits(call)));
}

Task<> ListBuilds(Call& call) {
  DSEC_CO_LET(const TemplateView view, co_await View(call));
  const auto statuses = call.Parameters("statuses");
  const auto tags = call.Parameters("tags");
  std::vector<Row> rows;
  for (const BuildView& build : view.builds) {
    if (!statuses.empty() && std::ranges::count(statuses, NameOf(build.status)) == 0) continue;
    if (!tags.empty() && std::ranges::find_first_of(tags, build.tags) == tags.end()) continue;
    rows.push_back({build.created_at, build.record.build, Encode(build, UsualLimits(call))});
  }
  co_return co_await call.ReplyPage(std::move(rows));
}

// With a tag, as in a snapshot's id, only that tag.
Task<> Delete(Call& call) {
  Catalog& catalog = call.workshop.catalog;
  const Name name = Name::Of(call.arguments[0]);
  if (name.id.empty()) co_return NoSuchTemplate(call.arguments[0]);
  bool found = false;
  if (name.has_tag) {
    DSEC_CO_LET(found, co_await catalog.Remove(call.caller, name.Image()));
  } else {
    found = call.workshop.builds.Delete(call.caller.project, name.id);
    DSEC_CO_LET(const auto entries, co_await catalog.List(call.caller, name.id));
    for (const Entry& entry : entries) {
      DSEC_CO_TRY(co_await catalog.Remove(call.caller, entry.image.name));
      found = true;
    }
  }
  if (!found) co_return NoSuchTemplate(call.arguments[0]);
  co_return co_await call.Reply(204);
}

Task<> ListTags(Call& call) {
  DSEC_CO_LET(const TemplateView view, co_await View(call));
  std::vector<Json> tags;
  for (const BuildView& build : view.builds) {
    for (const std::string& tag : build.tags) {
      JsonObject json;
      json.Add("tag", tag).Add("buildID", build.record.build);
      tags.push_back(json.Add("createdAt", FormatTime(build.created_at)).Finish());
    }
  }
  co_return co_await call.Reply(200, ArrayOf(tags));
}

struct Tagging {
  std::string target;
  std::vector<std::string> tags;
  std::vector<Name> names;
};

Task<Tagging> ReadTagging(Call& call, std::string_view member) {
  DSEC_CO_LET(const auto body, co_await call.ReadBody());
  Tagging tagging;
  DSEC_CO_TRY(native::Fields(body)
                  .Required(member, tagging.target)
                  .Required("tags", tagging.tags)
                  .Finish());
  if (tagging.tags.empty() || tagging.tags.size() > 100) {
    co_return Fail(Code::kInvalidArgument, "give from 1 to 100 tags");
  }
  for (const std::string& tag : tagging.tags) {
    tagging.names.push_back({Name::Of(tagging.target).id, tag});
    DSEC_CO_TRY(co_await call.workshop.catalog.CheckName(call.caller, tagging.names.back()));
  }
  co_return tagging;
}

Task<> AssignTags(Call& call) {
  Catalog& catalog = call.workshop.catalog;
  DSEC_CO_LET(const Tagging tagging, co_await ReadTagging(call, "target"));
  DSEC_CO_LET(const Entry entry, co_await catalog.Find(call.caller, tagging.target));
  for (const Name& name : tagging.names) {
    DSEC_CO_TRY(co_await catalog.Publish(call.caller, name, entry.image, entry.record));
  }
  JsonObject reply;
  reply.Add("tags", tagging.tags).Add("buildID", entry.record.build);
  co_return co_await call.Reply(201, reply.Finish());
}

Task<> RemoveTags(Call& call) {
  Catalog& catalog = call.workshop.catalog;
  DSEC_CO_LET(const Tagging tagging, co_await ReadTagging(call, "name"));
  call.arguments = {tagging.target};
  DSEC_CO_TRY(co_await View(call));
  for (const Name& name : tagging.names) {
    DSEC_CO_TRY(co_await catalog.Remove(call.caller, name.Image()));
  }
  co_return co_await call.Reply(204);
}

Task<> RefusePublishing(Call& /*call*/) {
  co_return Fail(Code::kUnsupported, "public templates are not supported: each is one project's");
}

// The first that fits is taken.
constexpr auto kCatalogRoutes = std::to_array<Route>({
    {"GET", "/templates/aliases/{name}", FindAlias},
    {"POST", "/templates/tags", AssignTags},
    {"DELETE", "/templates/tags", RemoveTags},
    {"GET", "/templates", ListAll},
    {"GET", "/v2/templates", ListPage},
    {"GET", "/templates/{id}", Get},
    {"GET", "/v2/templates/{id}", Get},
    {"DELETE", "/templates/{id}", Delete},
    {"PATCH", "/templates/{id}", RefusePublishing},
    {"PATCH", "/v2/templates/{id}", RefusePublishing},
    {"GET", "/templates/{id}/builds", ListBuilds},
    {"GET", "/templates/{id}/tags", ListTags},
});

}  // namespace

std::span<const Route> CatalogRoutes() { return kCatalogRoutes; }

}  // namespace dsec::e2b::templates
