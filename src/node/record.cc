#include "node/record.h"

#include <fmt/format.h>

#include <boost/json.hpp>
#include <charconv>

#include "base/json_text.h"
#include "base/sha256.h"

namespace dsec::node {
namespace {

namespace json = boost::json;

constexpr int64_t kFormat = 1;

// One list of members serves both directions.
template <typename AnyRecord, typename Visit>
void ForEachMember(AnyRecord& record, Visit visit) {
  auto& info = record.info;
  visit("request", record.request);
  visit("handle", record.handle);
  visit("layer_digests", record.layer_digests);
  visit("launched_at", record.launched_at);
  visit("id", info.id);
  visit("node", info.node);
  visit("project", info.project);
  visit("reason", info.reason);
  visit("image", info.image);
  visit("image_digest", info.image_digest);
  visit("layers", info.layers);
  visit("backend", info.backend);
  visit("cpus", info.limits.cpus);
  visit("memory_mb", info.limits.memory_mb);
  visit("disk_mb", info.limits.disk_mb);
  visit("max_tasks", info.limits.max_tasks);
  visit("qos", info.qos);
  visit("stop_after", info.stop_after);
  visit("max_lifetime", info.max_lifetime);
  visit("job", info.job);
  visit("labels", info.labels);
  visit("cwd", info.context.cwd);
  visit("user", info.context.user);
  visit("env", info.context.env);
  visit("secret_names", info.secret_names);
  visit("created_at", info.created_at);
  visit("ended_at", info.ended_at);
  visit("stack", record.image);
  visit("laid_over", record.laid_over);
  visit("start", record.start);
  visit("ready", record.ready);
  visit("ready_timeout", record.ready_timeout);
}

// Those that a record of this format may lack.
template <typename AnyRecord, typename Visit>
void ForEachOptionalMember(AnyRecord& record, Visit visit) {
  visit("network", record.info.network);
  visit("relayed", record.relayed);
  visit("network_mended_at", record.network_mended_at);
  visit("events", record.events);
  visit("stacked_digests", record.info.layer_digests);
  visit("accelerator", record.info.accelerator.name);
  visit("accelerator_reason", record.info.accelerator.reason);
  visit("pause_after", record.info.pause_after);
  visit("paused_at", record.info.paused_at);
  visit("paused_by", record.info.paused_by);
  visit("worker", record.info.worker);
  visit("key_hash", record.key_hash);
  visit("first_network", record.first_network);
  visit("concealed_env", record.concealed_env);
  visit("forked_from", record.forked_from);
  visit("had_journal", record.had_journal);
  visit("deadline_at", record.info.deadline_at);
  visit("pause_at_deadline", record.info.pause_at_deadline);
  visit("verdict", record.info.verdict);
}

template <typename AnyImage, typename Visit>
void ForEachImageMember(AnyImage& image, Visit visit) {
  visit("name", image.name);
  visit("digest", image.digest);
  visit("layers", image.layers);
  visit("cwd", image.context.cwd);
  visit("user", image.context.user);
  visit("env", image.context.env);
  visit("added_env", image.added_env);
  visit("entrypoint", image.entrypoint);
  visit("cmd", image.cmd);
  visit("shell", image.shell);
  visit("created_at", image.created_at);
}

template <typename T>
json::value ToJson(const T& value) {
  return json::value_from(value);
}

template <typename T>
json::value ToJson(const std::optional<T>& value) {
  return value ? json::value_from(*value) : json::value();
}

json::value ToJson(const std::optional<CommandLine>& line) {
  if (!line) return {};
  return std::visit([](const auto& form) { return json::value_from(form); }, *line);
}

json::value ToJson(const std::optional<Pauser>& pauser) {
  return pauser ? json::value(NameOf(*pauser)) : json::value();
}

// The reward is text, so that it comes back to the last bit.
json::value ToJson(const std::optional<LastVerdict>& verdict) {
  if (!verdict) return {};
  return json::object{{"status", NameOf(verdict->status)},
                      {"reward", verdict->reward ? fmt::to_string(*verdict->reward) : ""},
                      {"at", verdict->at}};
}

json::value ToJson(const std::vector<LayerInfo>& layers) {
  json::array list;
  for (const LayerInfo& layer : layers) {
    list.emplace_back(json::object{{"digest", layer.digest}, {"size", layer.size}});
  }
  return list;
}

json::value ToJson(const SecurityEvents& events) {
  json::array list;
  for (const auto& [kind, target, detail, count, first_at, last_at] : events) {
    // A path need not be UTF-8.
    list.emplace_back(json::array{kind, target.substr(0, Utf8Prefix(target)),
                                  detail.substr(0, Utf8Prefix(detail)), count, first_at, last_at});
  }
  return list;
}

json::value ToJson(const ImageInfo& image) {
  json::object object;
  ForEachImageMember(image,
                     [&](const char* name, const auto& member) { object[name] = ToJson(member); });
  return object;
}

template <typename T>
void FromJson(const json::value& value, T& target) {
  target = json::value_to<T>(value);
}

void FromJson(const json::value& value, double& target) {
  target = Tidy(value.to_number<double>());
}

void FromJson(const json::value& value, std::optional<double>& target) {
  if (!value.is_null()) FromJson(value, target.emplace());
}

void FromJson(const json::value& value, std::optional<CommandLine>& target) {
  if (value.is_string()) target = json::value_to<std::string>(value);
  if (value.is_array()) target = json::value_to<std::vector<std::string>>(value);
}

void FromJson(const json::value& value, std::optional<Pauser>& target) {
  if (!value.is_null()) target = PauserNamed(value.as_string()).value_or(Pauser::kCaller);
}

void FromJson(const json::value& value, std::optional<LastVerdict>& target) {
  if (value.is_null()) return;
  auto& [status, reward, at] = target.emplace();
  status = GradingNamed(value.at("status").as_string()).value_or(Grading::kMissing);
  const json::string& text = value.at("reward").as_string();
  if (!text.empty()) std::from_chars(text.begin(), text.end(), reward.emplace());
  FromJson(value.at("at"), at);
}

void FromJson(const json::value& value, std::vector<LayerInfo>& target) {
  for (const json::value& layer : value.as_array()) {
    target.push_back({std::string(layer.at("digest").as_string()), layer.at("size").as_int64()});
  }
}

void FromJson(const json::value& value, SecurityEvents& target) {
  for (const json::value& row : value.as_array()) {
    auto& [kind, what, detail, count, first_at, last_at] = target.emplace_back();
    FromJson(row.at(0), kind);
    FromJson(row.at(1), what);
    FromJson(row.at(2), detail);
    FromJson(row.at(3), count);
    FromJson(row.at(4), first_at);
    FromJson(row.at(5), last_at);
  }
}

void FromJson(const json::value& value, ImageInfo& target) {
  ForEachImageMember(target,
                     [&](const char* name, auto& member) { FromJson(value.at(name), member); });
}

}  // namespace

std::string EncodeRecord(const Record& record) {
  json::object object = {{"format", kFormat}, {"state", NameOf(record.info.state)}};
  const auto put = [&](const char* name, const auto& member) { object[name] = ToJson(member); };
  ForEachMember(record, put);
  ForEachOptionalMember(record, put);
  return json::serialize(object);
}

Result<Record> DecodeRecord(std::string_view text) try {
  json::monotonic_resource memory(4 * text.size());  // A listing decodes hundreds.
  const json::value parsed = json::parse(text, &memory);
  const json::object& object = parsed.as_object();
  if (const int64_t format = object.at("format").as_int64(); format != kFormat) {
    return Fail(Code::kInternal,
                fmt::format("a sandbox's record has format {}, from a newer dsec", format));
  }
  Record record;
  ForEachMember(record, [&](const char* name, auto& member) { FromJson(object.at(name), member); });
  ForEachOptionalMember(record, [&](const char* name, auto& member) {
    if (const json::value* value = object.if_contains(name)) FromJson(*value, member);
  });
  const auto state = SandboxStateNamed(object.at("state").as_string());
  if (!state) return Fail(Code::kInternal, "a sandbox's record has an unknown state");
  record.info.state = *state;
  return record;
} catch (const std::exception& exception) {
  return Fail(Code::kInternal, fmt::format("a sandbox's record is damaged: {}", exception.what()));
}

std::string EncodePacked(const Packed& packed) {
  return json::serialize(json::object{{"format", kFormat},
                                      {"request", packed.request},
                                      {"image", ToJson(packed.image)},
                                      {"named", packed.named}});
}

Result<Packed> DecodePacked(std::string_view text) try {
  const json::value value = json::parse(text);
  if (value.at("format") != kFormat)
    return Fail(Code::kInternal, "a pack's record is from a newer dsec");
  Packed packed;
  FromJson(value.at("request"), packed.request);
  FromJson(value.at("image"), packed.image);
  if (const json::value* named = value.as_object().if_contains("named"))
    FromJson(*named, packed.named);
  return packed;
} catch (const std::exception& exception) {
  return Fail(Code::kInternal, fmt::format("a pack's record is damaged: {}", exception.what()));
}

std::string DigestOf(const SandboxSpec& spec) {
  // Without the secrets' values, which could be guessed from a stored digest.
  json::array secret_names;
  for (const auto& [name, value] : spec.secrets) secret_names.emplace_back(name);
  json::array parts = {
      spec.image,
      ToJson(spec.layers),
      spec.backend,
      ToJson(spec.cpus),
      ToJson(spec.memory_mb),
      ToJson(spec.disk_mb),
      ToJson(spec.max_tasks),
      ToJson(spec.network),
      spec.qos,
      ToJson(spec.pause_after),
      ToJson(spec.stop_after),
      ToJson(spec.max_lifetime),
      spec.job,
      ToJson(spec.labels),
      spec.context.cwd,
      spec.context.user,
      ToJson(spec.context.env),
      secret_names,
      ToJson(spec.start),
      spec.start_image_command,
      ToJson(spec.ready),
      ToJson(spec.ready_timeout),
  };
  if (spec.worker) parts.emplace_back("worker");
  if (spec.deadline) parts.emplace_back(*spec.deadline);
  if (spec.pause_at_deadline) parts.emplace_back("pause_at_deadline");
  if (!spec.node_labels.empty()) parts.push_back(ToJson(spec.node_labels));
  return Sha256Hex(json::serialize(parts));
}

}  // namespace dsec::node
