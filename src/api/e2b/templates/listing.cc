#include "api/e2b/templates/listing.h"

#include <algorithm>
#include <cmath>

#include "api/e2b/templates/call.h"

namespace dsec::e2b::templates {
namespace {

BuildView& Include(std::vector<BuildView>& builds, const BuildView& fresh) {
  const auto same = [&](const BuildView& one) { return one.record.build == fresh.record.build; };
  const auto found = std::ranges::find_if(builds, same);
  return found != builds.end() ? *found : builds.emplace_back(fresh);
}

void AddSizes(JsonObject& json, const BuildView& build, const Limits& usual) {
  json.Add("buildID", build.record.build)
      .Add("cpuCount", std::llround(std::ceil(build.record.cpus.value_or(usual.cpus))))
      .Add("memoryMB", build.record.memory_mb.value_or(usual.memory_mb))
      .Add("diskSizeMB", usual.disk_mb)
      .Add("envdVersion", kEnvdVersion);
}

}  // namespace

Task<std::vector<TemplateView>> ViewTemplates(Workshop& workshop, Caller caller, std::string id) {
  DSEC_CO_LET(const std::vector<Entry> entries, co_await workshop.catalog.List(caller, id));
  std::map<std::string, std::vector<BuildView>> builds;
  for (const auto& build : workshop.builds.Of(caller.project, id)) {
    const auto is_default = [](const auto& tag) { return tag == kDefaultTag || tag == "latest"; };
    builds[build->record.id].push_back(
        {.record = build->record,
         .status = build->status,
         .created_at = build->created_at,
         .ended_at = build->ended_at,
         .for_default = std::ranges::any_of(build->tags, is_default)});
  }
  for (const Entry& entry : entries) {
    const double time = entry.image.created_at;
    BuildView& build = Include(builds[entry.name.id], {entry.record, Status::kReady, time, time});
    build.tags.push_back(entry.name.tag);
    build.for_default |= entry.name.tag == kDefaultTag;
  }
  std::vector<TemplateView> views;
  for (auto& [name, own] : builds) {
    // Its images have been removed natively, or by their tags.
    const auto gone = [](const auto& one) {
      return one.status == Status::kReady && one.tags.empty();
    };
    if (std::ranges::all_of(own, gone)) continue;
    std::ranges::stable_sort(own, std::greater(), &BuildView::created_at);
    views.push_back({name, std::move(own)});
  }
  co_return views;
}

Json Encode(const BuildView& build, const Limits& usual) {
  JsonObject json;
  AddSizes(json, build, usual);
  json.Add("status", NameOf(build.status))
      .Add("tags", build.tags)
      .Add("createdAt", FormatTime(build.created_at))
      .Add("updatedAt", FormatTime(std::max(build.created_at, build.ended_at)));
  if (build.ended_at > 0) json.Add("finishedAt", FormatTime(build.ended_at));
  return json.Finish();
}

Json Encode(const TemplateView& view, const Limits& usual) {
  const std::vector<BuildView>& builds = view.builds;
  const auto used = std::ranges::find_if(
      builds, [](const auto& build) { return std::ranges::count(build.tags, kDefaultTag) != 0; });
  const auto latest = std::ranges::find(builds, true, &BuildView::for_default);
  std::vector<Json> encoded;
  encoded.reserve(builds.size());
  for (const BuildView& build : builds) encoded.push_back(Encode(build, usual));
  const std::vector<std::string> names = {view.id};
  const Json null{"null"};
  JsonObject json;
  AddSizes(json, used != builds.end() ? *used : builds.front(), usual);
  json.Add("templateID", view.id)
      .Add("names", names)
      .Add("aliases", names)
      .Add("public", false)
      .Add("isDefault", false)
      .Add("createdAt", FormatTime(builds.back().created_at))
      .Add("updatedAt", FormatTime(std::max(builds.front().created_at, builds.front().ended_at)))
      .Add("createdBy", null)
      .Add("lastSpawnedAt", null)
      .Add("spawnCount", 0)
      .Add("buildCount", builds.size())
      .Add("buildStatus", NameOf((latest != builds.end() ? *latest : builds.front()).status))
      .Add("builds", encoded);
  if (used != builds.end()) json.Add("defaultBuild", Encode(*used, usual));
  return json.Finish();
}

}  // namespace dsec::e2b::templates
