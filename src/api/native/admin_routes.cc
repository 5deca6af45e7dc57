#include <fmt/format.h>

#include <array>

#include "api/native/fields.h"
#include "api/native/routes.h"
#include "cluster/fleet.h"
#include "cluster/keys.h"
#include "cluster/projects.h"

namespace dsec::native {
namespace {

namespace json = boost::json;

Json EncodeProject(const cluster::Project& project, cluster::Fleet& fleet) {
  JsonObject quota;
  for (size_t part = 0; part < cluster::kQuotaParts; ++part) {
    const std::optional<double>& most = project.quota.at(part);
    // Whole numbers are never written with an exponent.
    const std::string text = most ? fmt::format("{:.15g}", *most) : "null";
    quota.Add(cluster::kQuotaNames.at(part), Json{text});
  }
  const Holding held = fleet.Within(project.name);
  JsonObject usage;
  usage.Add("sandboxes", held.sandboxes).Add("cpus", static_cast<double>(held.millicpus) / 1000);
  const std::string parent = cluster::ParentProject(project.name);
  return JsonObject()
      .Add("name", project.name)
      .Add("parent", parent.empty() ? std::nullopt : std::optional(parent))
      .Add("quota", quota.Finish())
      .Add("usage", usage.Add("memory_mb", held.memory_mb).Finish())
      .Add("created_at", project.created_at)
      .Finish();
}

JsonObject KeyFields(const cluster::ApiKey& key) {
  JsonObject fields;
  fields.Add("name", key.name).Add("project", key.project).Add("role", NameOf(key.role));
  fields.Add("created_at", key.created_at).Add("expires_at", key.expires_at);
  return fields;
}

Json EncodeNode(const cluster::NodeInfo& node) {
  return JsonObject()
      .Add("name", node.member.name)
      .Add("address", node.member.address)
      .Add("state", node.state)
      .Add("version", node.offer.version)
      .Add("backends", node.offer.backends)
      .Add("labels", node.offer.labels)
      .Add("overflow", node.offer.overflow)
      .Add("cpus", node.offer.capacity.cpus)
      .Add("memory_mb", node.offer.capacity.memory_mb)
      .Add("max_sandboxes", node.offer.max_sandboxes)
      .Add("sandboxes", node.sandboxes)
      .Add("load", node.fullness)
      .Finish();
}

Json EncodeAudit(const cluster::AuditEntry& entry) {
  return JsonObject()
      .Add("seq", entry.seq)
      .Add("time", entry.time)
      .Add("actor_project", entry.actor.project)
      .Add("actor", entry.actor.key_name)
      .Add("action", entry.action)
      .Add("project", entry.project)
      .Add("target", entry.target)
      .Add("detail", entry.detail)
      .Add("request_id", entry.actor.request_id)
      .Finish();
}

template <typename T, typename Encoder>
JsonObject Listing(std::string_view name, const std::vector<T>& items, Encoder encode) {
  std::vector<Json> encoded(items.size());
  std::ranges::transform(items, encoded.begin(), encode);
  return std::move(JsonObject().Add(name, encoded));
}

Result<cluster::Quota> ConvertQuota(const json::object& object, std::string prefix) {
  std::optional<int64_t> sandboxes;
  std::optional<int64_t> memory_mb;
  cluster::Quota quota;
  Fields fields(object, std::move(prefix));
  fields.Optional("sandboxes", sandboxes).Optional("cpus", quota[cluster::kCpus]);
  fields.Optional("memory_mb", memory_mb);
  DSEC_TRY(fields.Optional("creates_per_second", quota[cluster::kCreatesPerSecond]).Finish());
  quota[cluster::kSandboxes] = sandboxes;
  quota[cluster::kMemoryMb] = memory_mb;
  return quota;
}

std::string ProjectAsked(const Call& call) {
  const std::string named = call.Parameters().Text("project");
  return named.empty() ? call.Who().project : named;
}

Task<> ReplyProject(Call& call, const Administration& admin, Task<cluster::Project> work,
                    int status = 200) {
  DSEC_CO_LET(const cluster::Project project, co_await std::move(work));
  DSEC_CO_TRY(co_await admin.fleet.Recount());
  co_return co_await call.Reply(EncodeProject(project, admin.fleet), status);
}

Task<> ListProjects(Call& call, const Administration& admin) {
  DSEC_CO_LET(const auto projects,
              co_await cluster::ListProjects(admin.fleet.GetDirectory(), call.Who()));
  DSEC_CO_TRY(co_await admin.fleet.Recount());
  const auto encode = [&](const auto& project) { return EncodeProject(project, admin.fleet); };
  Json listing = Listing("projects", projects, encode).Finish();
  co_return co_await call.Reply(std::move(listing));
}

// A project must find nothing of an earlier one of the same name.
Task<> CheckUnused(const Call& call, const Administration& admin, const std::string& name) {
  cluster::Directory& directory = admin.fleet.GetDirectory();
  if (!cluster::IsInProject(name, call.Who().project)) co_return Ok();  // It is refused later.
  DSEC_CO_LET(const bool removed, co_await directory.WasRemoved(name));
  DSEC_CO_TRY(co_await directory.Refresh());
  if (!removed || directory.Current()->FindProject(name) != nullptr) co_return Ok();
  const Caller within{.project = name, .request_id = call.Who().request_id};
  DSEC_CO_LET(const bool traces, co_await admin.has_traces(within));
  if (!traces) co_return Ok();
  co_return Fail(Code::kConflict,
                 "the journals or jobs of an earlier project " + name +
                     " are kept for node.keep_ended; wait, or choose another name");
}

Task<> CreateProject(Call& call, const Administration& admin) {
  DSEC_CO_LET(const json::object object, co_await ReadObject(call.Body()));
  std::string name;
  Fields fields(object);
  const json::value* given = fields.Required("name", name).Find("quota");
  DSEC_CO_TRY(fields.Finish());
  cluster::Quota quota;
  if (given != nullptr) {
    if (!given->is_object()) co_return WrongType("quota", "an object", *given);
    DSEC_CO_LET(quota, ConvertQuota(given->get_object(), "quota."));
  }
  DSEC_CO_TRY(co_await CheckUnused(call, admin, name));
  co_return co_await ReplyProject(
      call, admin, cluster::CreateProject(admin.fleet.GetDirectory(), call.Who(), name, quota),
      201);
}

Task<> GetProject(Call& call, const Administration& admin) {
  return ReplyProject(call, admin,
                      cluster::GetProject(admin.fleet.GetDirectory(), call.Who(), call.Name()));
}

Task<> SetQuota(Call& call, const Administration& admin) {
  DSEC_CO_LET(const json::object object, co_await ReadObject(call.Body()));
  DSEC_CO_LET(const cluster::Quota quota, ConvertQuota(object, ""));
  co_return co_await ReplyProject(
      call, admin, cluster::SetQuota(admin.fleet.GetDirectory(), call.Who(), call.Name(), quota));
}

Task<> RemoveProject(Call& call, const Administration& admin) {
  cluster::Directory& directory = admin.fleet.GetDirectory();
  const Caller within{.project = call.Name(), .request_id = call.Who().request_id};
  DSEC_CO_TRY(co_await directory.Refresh());
  DSEC_CO_TRY(cluster::CheckRemoval(*directory.Current(), call.Who(), within.project));
  DSEC_CO_TRY(co_await admin.fleet.Recount());
  DSEC_CO_LET(const bool has_belongings, co_await admin.has_belongings(within));
  if (const bool busy = admin.fleet.Within(within.project).sandboxes > 0; busy || has_belongings) {
    co_return Fail(Code::kConflict, fmt::format("project {} still has {}", within.project,
                                                busy ? "sandboxes" : "images or functions"));
  }
  DSEC_CO_TRY(co_await cluster::RemoveProject(directory, call.Who(), within.project));
  co_return co_await call.ReplyEmpty();
}

Task<> IssueKey(Call& call, const Administration& admin) {
  DSEC_CO_LET(const json::object object, co_await ReadObject(call.Body()));
  cluster::KeyOrder order{.project = call.Who().project};
  std::string role_name(NameOf(order.role));
  Fields fields(object);
  fields.Optional("op_id", order.op_id).Required("name", order.name);
  fields.Optional("project", order.project).Optional("role", role_name);
  DSEC_CO_TRY(fields.Optional("expires_in", order.expires_in).Finish());
  const std::optional<Role> role = RoleNamed(role_name);
  if (!role) co_return Fail(Code::kInvalidArgument, "role must be viewer, user or admin");
  order.role = *role;
  DSEC_CO_LET(const cluster::IssuedKey issued, co_await admin.keys.Issue(call.Who(), order));
  Json answer = KeyFields(issued.record).Add("key", issued.text).Finish();
  co_return co_await call.Reply(std::move(answer), 201);
}

Task<> ListKeys(Call& call, const Administration& admin) {
  DSEC_CO_LET(const auto keys, co_await admin.keys.List(call.Who(), ProjectAsked(call)));
  const auto encode = [](const cluster::ApiKey& key) { return KeyFields(key).Finish(); };
  Json listing = Listing("keys", keys, encode).Finish();
  co_return co_await call.Reply(std::move(listing));
}

Task<> RevokeKey(Call& call, const Administration& admin) {
  DSEC_CO_TRY(co_await admin.keys.Revoke(call.Who(), ProjectAsked(call), call.Name()));
  co_return co_await call.ReplyEmpty();
}

Task<> DescribeCaller(Call& call, const Administration& admin) {
  DSEC_CO_LET(const cluster::ApiKey key, admin.keys.Describe(call.Who()));
  Json answer = KeyFields(key).Finish();
  co_return co_await call.Reply(std::move(answer));
}

Task<> ReadAudit(Call& call, const Administration& admin) {
  constexpr size_t kUsualPage = 1000;
  DSEC_CO_LET(const int64_t after, call.Parameters().Offset("after"));
  DSEC_CO_LET(const size_t limit, call.Parameters().Limit(kUsualPage));
  DSEC_CO_LET(auto entries,
              co_await admin.fleet.GetDirectory().ReadAudit(call.Who().project, after, limit + 1));
  std::optional<int64_t> next;
  if (entries.size() > limit) {
    entries.pop_back();
    next = entries.back().seq;
  }
  Json page = Listing("entries", entries, EncodeAudit).Add("next", next).Finish();
  co_return co_await call.Reply(std::move(page));
}

Task<> ListNodes(Call& call, const Administration& admin) {
  std::ignore =
      co_await admin.fleet.LookForRoom();  // In an outage the last reports are wanted most.
  DSEC_CO_TRY(co_await admin.fleet.Recount());
  Json listing = Listing("nodes", admin.fleet.Describe(), EncodeNode).Finish();
  co_return co_await call.Reply(std::move(listing));
}

template <bool Draining>
Task<> DrainNode(Call& call, const Administration& admin) {
  DSEC_CO_TRY(co_await ReadNoFields(call.Body()));
  DSEC_CO_LET(const auto node, co_await admin.fleet.Drain(call.Who(), call.Name(), Draining));
  co_return co_await call.Reply(EncodeNode(node));
}

Task<> ForgetNode(Call& call, const Administration& admin) {
  DSEC_CO_TRY(co_await admin.fleet.Forget(call.Who(), call.Name()));
  co_return co_await call.ReplyEmpty();
}

constexpr auto kAdminRoutes = std::to_array<Route>({
    {"GET", "/v1/projects", nullptr, "", ListProjects},
    {"POST", "/v1/projects", nullptr, "", CreateProject},
    {"GET", "/v1/projects/{project}", nullptr, "", GetProject},
    {"DELETE", "/v1/projects/{project}", nullptr, "", RemoveProject},
    {"PUT", "/v1/projects/{project}/quota", nullptr, "", SetQuota},
    {"GET", "/v1/keys", nullptr, "project", ListKeys},
    {"POST", "/v1/keys", nullptr, "", IssueKey},
    {"DELETE", "/v1/keys/{key}", nullptr, "project", RevokeKey},
    {"GET", "/v1/me", nullptr, "", DescribeCaller},
    {"GET", "/v1/audit", nullptr, "after limit", ReadAudit},
    {"GET", "/v1/nodes", nullptr, "", ListNodes},
    {"DELETE", "/v1/nodes/{node}", nullptr, "", ForgetNode},
    {"PUT", "/v1/nodes/{node}/drain", nullptr, "", DrainNode<true>},
    {"DELETE", "/v1/nodes/{node}/drain", nullptr, "", DrainNode<false>},
});

}  // namespace

std::span<const Route> AdminRoutes() { return kAdminRoutes; }

}  // namespace dsec::native
