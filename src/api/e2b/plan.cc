#include "api/e2b/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/json/value_from.hpp>

#include "api/native/fields.h"
#include "base/sha256.h"

namespace dsec::e2b {
namespace {

namespace json = boost::json;
using native::Fields;
using Rules = std::vector<std::string>;

constexpr std::string_view kEverywhere = "0.0.0.0/0";
constexpr const char* kBackendKey = "dsec.backend";

struct Wishes {
  std::string template_id;
  double timeout = 0;
  std::optional<double> cpus;
  std::optional<int64_t> memory_mb;
  bool auto_pause = false;
  StringMap labels;
  StringMap env;
  Rules network;
};

// What the operator's rules leave of one that a client asks for, as rules.
Rules WithinBounds(const std::string& wish, const Rules& bounds) {
  if (wish == kEverywhere || wish == "*") return bounds;
  if (std::ranges::count(bounds, wish) > 0) return {wish};
  Rules allowed;
  for (const std::string& bound : bounds) {
    const std::string host = bound.substr(0, bound.find(':'));
    const std::string ports = bound.substr(host.size());
    const bool covers =
        host == "*" || host == wish || (host.starts_with("*.") && wish.ends_with(host.substr(1)));
    const bool has_port = wish.find(':') != std::string::npos;
    if (covers && !wish.starts_with("service:") && (ports.empty() || !has_port))
      allowed.push_back(wish + ports);
  }
  return allowed;
}

Result<Rules> ReadEgress(const json::object& network, Fields& fields, bool internet,
                         const Rules& bounds) {
  DSEC_TRY(RefuseIfUsed(network, {"rules", "egressProxy", "dnsServers", "httpsPorts"}));
  for (const std::string_view name : {"rules", "egressProxy", "dnsServers", "httpsPorts"})
    fields.Find(name);
  Rules allow;
  Rules deny;
  DSEC_TRY(fields.Optional("allowOut", allow).Optional("denyOut", deny).Finish());
  const bool closed = !internet || std::ranges::count(deny, kEverywhere) > 0;
  if (!closed && !deny.empty()) {
    return Fail(Code::kUnsupported,
                "dsec has no rule that denies only some addresses: put 0.0.0.0/0 in denyOut, and "
                "what is needed in allowOut");
  }
  Rules rules = closed ? Rules() : bounds;
  for (const std::string& wish : allow) {
    const Rules allowed = WithinBounds(wish, bounds);
    if (allowed.empty()) {
      return Fail(
          Code::kPermissionDenied,
          fmt::format("allowOut has \"{:.255}\", which the server's e2b.network does not allow",
                      wish));
    }
    if (closed) rules.insert(rules.end(), allowed.begin(), allowed.end());
  }
  return rules;
}

Result<> ReadNetwork(const json::value* given, bool internet, const E2bSettings& settings,
                     Wishes& wishes) {
  if (given != nullptr && !given->is_object())
    return native::WrongType("network", "an object", *given);
  const json::object none;
  const json::object& network = given != nullptr ? given->get_object() : none;
  bool is_public = true;
  bool localhost_too = true;
  std::string mask;
  Fields fields(network, "network.");
  fields.Optional("allowPublicTraffic", is_public).Optional("maskRequestHost", mask);
  fields.Optional("exposeLocalhostPorts", localhost_too);
  DSEC_LET(wishes.network, ReadEgress(network, fields, internet, settings.network));
  if (!localhost_too) {
    return Fail(
        Code::kUnsupported,
        "exposeLocalhostPorts cannot be false: every port of a sandbox is on its localhost");
  }
  if (!std::ranges::all_of(mask, [](char c) { return c > ' ' && c <= '~'; })) {
    return Fail(Code::kInvalidArgument, "maskRequestHost must be a host's name");
  }
  if (is_public) wishes.labels[label::kPublic] = "true";
  if (!mask.empty()) wishes.labels[label::kMaskHost] = mask;
  return {};
}

Result<> ReadAutoResume(const json::value* given, Wishes& wishes) {
  if (given == nullptr) return {};
  if (!given->is_object()) return native::WrongType("autoResume", "an object", *given);
  bool enabled = false;
  DSEC_TRY(Fields(given->get_object(), "autoResume.").Required("enabled", enabled).Finish());
  if (enabled) wishes.labels[label::kAutoResume] = "true";
  return {};
}

Result<Wishes> ReadWishes(const json::object& body, bool second_version,
                          const E2bSettings& settings) {
  const std::initializer_list<std::string_view> unsupported = {"mcp", "iam", "volumeMounts",
                                                               "pausedRetentionSeconds"};
  DSEC_TRY(RefuseIfUsed(body, unsupported));
  Wishes wishes{.timeout = second_version ? 300.0 : 15.0};
  bool internet = true;
  bool keep_memory = true;
  bool secure = true;  // A sandbox always has a token, and the clients use one if they get it.
  Fields fields(body);
  for (const std::string_view name : unsupported) fields.Find(name);
  fields.Required("templateID", wishes.template_id).Optional("timeout", wishes.timeout);
  fields.Optional("cpuCount", wishes.cpus).Optional("memoryMB", wishes.memory_mb);
  fields.Optional("autoPause", wishes.auto_pause).Optional("autoPauseMemory", keep_memory);
  fields.Optional("metadata", wishes.labels).Optional("envVars", wishes.env);
  fields.Optional("allow_internet_access", internet).Optional("secure", secure);
  const json::value* auto_resume = fields.Find("autoResume");
  const json::value* network = fields.Find("network");
  DSEC_TRY(fields.Finish());
  if (!keep_memory)
    return Fail(Code::kUnsupported,
                "autoPauseMemory cannot be false: a pause always keeps the processes");
  if (wishes.timeout <= 0) return Fail(Code::kInvalidArgument, "timeout must be above 0");
  for (const auto& [name, value] : wishes.labels) {
    if (!name.starts_with(label::kPrefix)) continue;
    return Fail(Code::kInvalidArgument,
                "names in metadata that start with \"e2b.\" are the server's");
  }
  DSEC_TRY(ReadAutoResume(auto_resume, wishes));
  DSEC_TRY(ReadNetwork(network, internet, settings, wishes));
  return wishes;
}

std::string ValueOr(const StringMap& values, const std::string& name, const std::string& usual) {
  const auto found = values.find(name);
  return found != values.end() ? found->second : usual;
}

json::value CommandAsJson(const std::optional<CommandLine>& line) {
  if (!line) return nullptr;
  return std::visit([](const auto& words) { return json::value_from(words); }, *line);
}

json::object NativeSpec(Wishes wishes, const Template& from, const ImageInfo& image,
                        const E2bSettings& settings) {
  json::object spec;
  spec["image"] = from.image;
  spec["backend"] = ValueOr(wishes.labels, kBackendKey, settings.backend);
  if (const auto cpus = wishes.cpus ? wishes.cpus : from.cpus) spec["cpus"] = *cpus;
  if (const auto memory_mb = wishes.memory_mb ? wishes.memory_mb : from.memory_mb)
    spec["memory_mb"] = *memory_mb;
  spec["network"] = json::value_from(wishes.network);
  spec["deadline"] = wishes.timeout;
  spec["pause_at_deadline"] = wishes.auto_pause;
  spec["stop_after"] = spec["pause_after"] = 0;
  spec["start"] = CommandAsJson(from.start);
  spec["ready"] = CommandAsJson(from.ready);
  if (image.context.cwd.empty()) wishes.labels[label::kAtHome] = "true";
  // Spares most commands a look into /etc/passwd.
  if (image.context.cwd.empty() && (image.context.user.empty() || image.context.user == "root"))
    spec["cwd"] = "/root";
  wishes.labels[label::kTemplate] = wishes.template_id;
  wishes.labels[label::kTimeout] = fmt::format("{:.0f}", wishes.timeout);
  const std::string user = image.context.user.substr(0, image.context.user.find(':'));
  for (const char* name : {"USER", "LOGNAME"})
    wishes.env.try_emplace(name, user.empty() ? "root" : user);
  wishes.env.try_emplace("E2B_SANDBOX", "true");
  wishes.env.try_emplace("E2B_TEMPLATE_ID", wishes.template_id);
  spec["labels"] = json::value_from(wishes.labels);
  spec["env"] = json::value_from(wishes.env);
  return spec;
}

}  // namespace

Result<> RefuseIfUsed(const json::object& object, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    const json::value* value = object.if_contains(name);
    if (value == nullptr || value->is_null() || *value == json::array() || *value == json::object())
      continue;
    return Fail(Code::kUnsupported, fmt::format("dsec does not support {}", name));
  }
  return {};
}

std::string OpIdOf(const http::Request& request) {
  const std::string_view key = request.Header("Idempotency-Key");
  return key.empty() ? "" : "e2b-" + Sha256Hex(key);
}

Task<json::object> PlanCreate(Call& call, const Parts& parts) {
  const E2bSettings& settings = call.GetSettings().e2b;
  DSEC_CO_LET(const json::object body, co_await call.ReadObject());
  DSEC_CO_LET(Wishes wishes,
              ReadWishes(body, call.Head().path.find("/v2/") != std::string::npos, settings));
  const std::string name = ValueOr(wishes.labels, settings.image_key, wishes.template_id);
  DSEC_CO_LET(const Template from, co_await parts.templates.Resolve(call.Who(), name));
  DSEC_CO_LET(const ImageInfo image, co_await parts.images.Inspect(call.Who(), from.image));
  co_return NativeSpec(std::move(wishes), from, image, settings);
}

Result<Rules> PlanNetwork(const json::object& body, const E2bSettings& settings) {
  bool internet = true;
  Fields fields(body);
  fields.Optional("allow_internet_access", internet);
  return ReadEgress(body, fields, internet, settings.network);
}

}  // namespace dsec::e2b
