#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "api/e2b/templates/call.h"
#include "api/e2b/templates/script.h"
#include "api/native/fields.h"

namespace dsec::e2b::templates {
namespace {

constexpr size_t kMaxTags = 100;

// A node keeps its builds in memory, and cannot tell an id that it has forgotten from a wrong one.
Failure Forgotten() {
  return Fail(Code::kResultExpired,
              "the server does not know this build: it has restarted since, or the build is old");
}

struct Order {
  std::string name;
  std::vector<std::string> tags;
  Record record;
};

Result<Order> DecodeOrder(const boost::json::object& body, const Limits& limits) {
  Order order;
  int64_t free_disk_mb = 0;
  native::Fields fields(body);
  fields.Optional("alias", order.name)
      .Optional("name", order.name)
      .Optional("tags", order.tags)
      .Optional("cpuCount", order.record.cpus)
      .Optional("memoryMB", order.record.memory_mb)
      .Optional("minFreeDiskMb", free_disk_mb);
  for (const std::string_view name : {"maxCpuCount", "maxMemoryMB", "teamID"}) {
    if (fields.Find(name) == nullptr) continue;
    return Fail(Code::kUnsupported, fmt::format("{} is not supported", name));
  }
  DSEC_TRY(fields.Finish());
  if (order.record.cpus.value_or(1) <= 0 || order.record.memory_mb.value_or(1) <= 0) {
    return Fail(Code::kInvalidArgument, "cpuCount and memoryMB must be more than 0");
  }
  if (free_disk_mb > limits.disk_mb) {
    return Fail(Code::kUnsupported,
                fmt::format("minFreeDiskMb is more than the {} of the setting sandbox.disk_mb",
                            limits.disk_mb));
  }
  if (order.tags.size() > kMaxTags) return Fail(Code::kLimitExceeded, "give at most 100 tags");
  return order;
}

Task<> Request(Call& call) {
  Workshop& workshop = call.workshop;
  DSEC_CO_LET(const auto body, co_await call.ReadBody());
  DSEC_CO_LET(Order order, DecodeOrder(body, workshop.parts.settings.sandbox.limits));
  Name name = Name::Of(order.name);
  if (name.has_tag || order.tags.empty()) order.tags.insert(order.tags.begin(), name.tag);
  std::vector<std::string> tags;
  for (const std::string& tag : order.tags) {
    name.tag = tag;
    DSEC_CO_TRY(co_await workshop.catalog.CheckName(call.caller, name));
    if (std::ranges::count(tags, tag) == 0) tags.push_back(tag);
  }
  order.record.id = name.id;
  order.record.build = NewBuildId();
  DSEC_CO_TRY(workshop.builds.Add(call.caller.project, order.record, tags));
  const std::vector<std::string> names = {name.id};
  JsonObject reply;
  reply.Add("templateID", name.id).Add("buildID", order.record.build).Add("public", false);
  reply.Add("names", names).Add("aliases", names).Add("tags", tags);
  co_return co_await call.Reply(202, reply.Finish());
}

// As the client sees this server, also through a gateway or a proxy.
Result<std::string> OriginOf(const http::Request& request) {
  const std::string_view host = request.Header("Host");
  if (host.empty() || host.find_first_of("/\\?#@ ") != std::string_view::npos) {
    return Fail(Code::kInvalidArgument, "an upload's URL needs a valid Host header");
  }
  const bool tls =
      request.security == http::Security::kTls || request.Header("X-Forwarded-Proto") == "https";
  return fmt::format("{}://{}", tls ? "https" : "http", host);
}

Task<> OfferUpload(Call& call) {
  Workshop& workshop = call.workshop;
  // A GET, and yet it lets the caller write.
  if (call.caller.role < Role::kUser) {
    co_return Fail(Code::kPermissionDenied, "uploading needs the role user");
  }
  const auto builds = workshop.builds.Of(call.caller.project, call.arguments[0]);
  const auto open = std::ranges::find(builds, false, &Build::Ended);
  if (open == builds.end()) {
    co_return Fail(Code::kNotFound,
                   "the template has no unfinished build; if it had one, the server has restarted");
  }
  const std::shared_ptr<Files> files = (*open)->files;
  const std::string& hash = call.arguments[1];
  DSEC_CO_LET(const std::string origin, OriginOf(call.exchange.Head()));
  DSEC_CO_LET(const std::string token, workshop.uploads.Invite(files, hash));
  JsonObject reply;
  reply.Add("present", files->at(hash) != nullptr);
  reply.Add("url", fmt::format("{}{}{}/{}", origin, kUploadPath, workshop.parts.node, token));
  co_return co_await call.Reply(201, reply.Finish());
}

Result<> CheckUploaded(const Recipe& recipe, const Files& files) {
  for (const Step& step : recipe.steps) {
    if (step.type != "COPY" || (files.contains(step.files) && files.at(step.files))) continue;
    return Fail(Code::kInvalidArgument, "nothing has been uploaded for " + TitleOf(step));
  }
  return {};
}

Result<Recipe> Accept(const boost::json::object& body, const Files& files) {
  DSEC_LET(Recipe recipe, DecodeRecipe(body));
  DSEC_TRY(WriteScript(recipe.steps, "", ""));
  DSEC_TRY(CheckUploaded(recipe, files));
  return recipe;
}

Task<> Start(Call& call) {
  Workshop& workshop = call.workshop;
  DSEC_CO_LET(const auto body, co_await call.ReadBody());
  const auto build =
      workshop.builds.Find(call.caller.project, call.arguments[0], call.arguments[1]);
  if (!build) co_return Forgotten();
  // Otherwise this is a repeat, and the status tells the rest.
  if (build->status == Status::kWaiting) {
    Result<Recipe> recipe = Accept(body, *build->files);
    if (!recipe) {
      build->End(Fail(recipe.error()));
      co_return Fail(recipe.error());
    }
    build->status = Status::kBuilding;
    workshop.parts.loop.Start("build a template",
                              RunBuild(workshop, call.caller, build, std::move(*recipe)));
  }
  co_return co_await call.Reply(202);
}

// For one that this process has not run: its image, if there is one, shows that it succeeded.
Task<std::shared_ptr<Build>> Reconstruct(Call& call) {
  const std::string& id = call.arguments[1];
  if (!IsBuildId(id)) co_return Fail(Code::kNotFound, fmt::format("build '{:.64}' not found", id));
  DSEC_CO_LET(const auto entries,
              co_await call.workshop.catalog.List(call.caller, call.arguments[0]));
  const auto made = [&](const Entry& entry) { return entry.record.build == id; };
  auto build = std::make_shared<Build>();
  build->End(std::ranges::any_of(entries, made) ? Ok() : Forgotten());
  co_return build;
}

Json StatusOf(const Call& call, const Build& build, size_t offset, size_t limit) {
  const auto& lines = build.journal.Lines();
  std::vector<Json> entries;
  std::vector<std::string> texts;
  for (size_t i = offset; i < lines.size() && entries.size() < limit; ++i) {
    JsonObject entry;
    entry.Add("timestamp", FormatTime(lines[i].time)).Add("message", lines[i].text);
    entries.push_back(entry.Add("level", lines[i].is_error ? "error" : "info").Finish());
    texts.push_back(lines[i].text);
  }
  JsonObject reply;
  reply.Add("templateID", call.arguments[0]).Add("buildID", call.arguments[1]);
  reply.Add("status", NameOf(build.status)).Add("logEntries", entries).Add("logs", texts);
  if (build.status == Status::kError) {
    JsonObject reason;
    reason.Add("message", build.reason).Add("logEntries", ArrayOf({}));
    if (!build.step.empty()) reason.Add("step", build.step);
    reply.Add("reason", reason.Finish());
  }
  return reply.Finish();
}

Task<> Report(Call& call) {
  if (!call.Parameter("level").empty()) {
    co_return Fail(Code::kUnsupported, "filtering a build's log by level is not supported");
  }
  DSEC_CO_LET(const size_t offset, call.Number("logsOffset", 0));
  // Older clients stop at the first answer that says "ready", so that one has all the rest.
  DSEC_CO_LET(const size_t limit, call.Number("limit", SIZE_MAX));
  auto build = call.workshop.builds.Find(call.caller.project, call.arguments[0], call.arguments[1]);
  if (!build) {
    DSEC_CO_LET(build, co_await Reconstruct(call));
  }
  co_return co_await call.Reply(200, StatusOf(call, *build, offset, limit));
}

constexpr auto kBuildRoutes = std::to_array<Route>({
    {"POST", "/v3/templates", Request},
    {"POST", "/v2/templates", Request},
    {"GET", "/templates/{id}/files/{hash}", OfferUpload},
    {"POST", "/v2/templates/{id}/builds/{build}", Start},
    {"GET", "/templates/{id}/builds/{build}/status", Report},
});

}  // namespace

std::span<const Route> BuildRoutes() { return kBuildRoutes; }

}  // namespace dsec::e2b::templates
