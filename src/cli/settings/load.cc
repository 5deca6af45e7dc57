#include "cli/settings/load.h"

#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>
#include <filesystem>

#include "base/files.h"
#include "base/text.h"
#include "cli/display/suggestion.h"
#include "cli/settings/keys.h"
#include "jail/plan.h"

namespace dsec::cli {
namespace {

using Keys = std::vector<SettingKey>;

constexpr size_t kMaxFileSize = 1 << 20;

Failure Invalid(std::string message) { return Fail(Code::kInvalidArgument, std::move(message)); }

Failure InvalidAt(const toml::source_region& where, std::string_view message) {
  return Invalid(
      fmt::format("{}:{}: {}", where.path ? *where.path : "", where.begin.line, message));
}

Failure WrongType(std::string_view expected, const toml::node& node) {
  std::string_view found = "a date or time";
  if (node.is_string()) found = "text in quotes";
  if (node.is_integer()) found = "a number";
  if (node.is_floating_point()) found = "a decimal number";
  if (node.is_boolean()) found = "true or false";
  if (node.is_array()) found = "a list";
  if (node.is_table()) found = "a table";
  return Invalid(fmt::format("must be {}, not {}", expected, found));
}

Result<> AssignText(const TextSetting& setting, const std::string& text) {
  if (!setting.accepts(text)) {
    if (setting.secret) return Invalid(fmt::format("must be {}", setting.expected));
    return Invalid(fmt::format("must be {}, not '{}'", setting.expected, text));
  }
  *setting.value = text;
  return {};
}

Result<> Assign(const TextSetting& setting, const toml::node& node) {
  if (!node.is_string()) return WrongType("text in quotes", node);
  return AssignText(setting, node.as_string()->get());
}

Result<> Assign(const FlagSetting& setting, const toml::node& node) {
  if (!node.is_boolean()) return WrongType("true or false", node);
  *setting.value = node.as_boolean()->get();
  return {};
}

Result<> Assign(const ListSetting& setting, const toml::node& node) {
  if (!node.is_array()) return WrongType("a list, such as [\"a\", \"b\"]", node);
  setting.value->clear();
  for (const toml::node& item : *node.as_array()) {
    if (!item.is_string()) return WrongType("a list of text in quotes", item);
    const std::string& word = setting.value->emplace_back(item.as_string()->get());
    if (word.find('\0') != std::string::npos) return Invalid("holds a NUL byte");
    const Result<> checked = setting.check != nullptr ? setting.check(word) : Ok();
    if (!checked) return Fail("has a mistake", checked.error());
  }
  return {};
}

template <typename T>
Result<> Assign(const NumberSetting<T>& setting, const toml::node& node) {
  constexpr bool kWhole = std::is_integral_v<T>;
  if (kWhole ? !node.is_integer() : !node.is_number()) {
    return WrongType(kWhole ? "a whole number" : "a number", node);
  }
  const T value = node.is_integer() ? static_cast<T>(node.as_integer()->get())
                                    : static_cast<T>(node.as_floating_point()->get());
  const bool in_range = value >= setting.min && value <= setting.max;  // False for nan.
  if (!in_range) {
    return Invalid(fmt::format("must be from {} to {}, not {}", setting.min, setting.max, value));
  }
  *setting.value = value;
  return {};
}

// Points to the table that has this very key, or else to the nearest key of `table`.
std::string KeyHint(const Keys& keys, std::string_view table, std::string_view name) {
  std::vector<std::string> neighbours;
  for (const SettingKey& key : keys) {
    if (key.name == name) return fmt::format("; it belongs under [{}]", key.table);
    if (table.empty() || key.table == table) neighbours.emplace_back(key.name);
  }
  return Suggestion(name, neighbours);
}

Result<> ApplyTable(const Keys& keys, std::string_view table, const toml::table& values) {
  for (const auto& entry : values) {
    const std::string_view name = entry.first.str();
    const toml::node& node = entry.second;
    const auto key = std::ranges::find_if(
        keys, [&](const SettingKey& each) { return each.table == table && each.name == name; });
    if (key == keys.end()) {
      return InvalidAt(entry.first.source(), fmt::format("unknown key '{}' in [{}]{}", name, table,
                                                         KeyHint(keys, table, name)));
    }
    const Result<> assigned =
        std::visit([&](const auto& setting) { return Assign(setting, node); }, key->setting);
    if (!assigned) {
      return InvalidAt(node.source(),
                       fmt::format("{}.{} {}", table, name, assigned.error().message));
    }
  }
  return {};
}

std::string LackOf(const Language& language) {
  if (language.file.empty() || language.run.empty()) return "needs a file and a run command";
  if (language.warm_python && (language.run.size() != 2 || language.run[1] != language.file)) {
    return fmt::format("has warm_python, so run must be an interpreter and then \"{}\"",
                       language.file);
  }
  return "";
}

std::string LackOf(const NetworkService& service) {
  return service.hosts.empty() ? "needs hosts" : "";
}

// For [GROUP.NAME] tables. One for an entry that dsec ships changes only the keys that it has.
template <typename Entry>
Result<> ApplyNamed(std::map<std::string, Entry>& entries, std::string_view group,
                    const toml::table& tables) {
  for (const auto& [key, node] : tables) {
    const std::string table = fmt::format("{}.{}", group, key.str());
    const toml::table* values = node.as_table();
    if (values == nullptr) {
      return InvalidAt(key.source(), fmt::format("'{}' must be a table: [{}]", key.str(), table));
    }
    if (table == "services.dsec") {
      return InvalidAt(key.source(), "[services.dsec] is built in; choose another name");
    }
    Entry& entry = entries[std::string(key.str())];
    DSEC_TRY(ApplyTable(KeysOf(entry, table), table, *values));
    const std::string lack = LackOf(entry);
    if (!lack.empty()) return InvalidAt(node.source(), fmt::format("[{}] {}", table, lack));
  }
  return {};
}

Result<> ApplyDocument(Settings& settings, const toml::table& document) {
  const Keys keys = KeysOf(settings);
  std::vector<std::string> tables = {"languages", "services"};
  for (const SettingKey& key : keys) tables.emplace_back(key.table);
  for (const auto& [key, node] : document) {
    const std::string_view name = key.str();
    const bool known = std::ranges::find(tables, name) != tables.end();
    if (name == "languages" && node.is_table()) {
      DSEC_TRY(ApplyNamed(settings.languages, name, *node.as_table()));
    } else if (name == "services" && node.is_table()) {
      DSEC_TRY(ApplyNamed(settings.services, name, *node.as_table()));
    } else if (known && node.is_table()) {
      DSEC_TRY(ApplyTable(keys, name, *node.as_table()));
    } else if (known) {
      return InvalidAt(key.source(), fmt::format("'{0}' must be a table, written [{0}]", name));
    } else if (node.is_table()) {
      return InvalidAt(key.source(),
                       fmt::format("unknown table [{}]{}", name, Suggestion(name, tables)));
    } else {
      return InvalidAt(key.source(), fmt::format("the key '{}' is outside any table{}", name,
                                                 KeyHint(keys, "", name)));
    }
  }
  return {};
}

Result<> CheckIdRange(const NodeSettings& node, const toml::table& document) {
  const int64_t room = std::max(jail::Identity::Slots(node.first_uid) - jail::kCallSlots, 0);
  if (node.max_sandboxes + node.spare_cells <= room) return {};
  const toml::node* table = document.get("node");
  return InvalidAt(table != nullptr ? table->source() : document.source(),
                   fmt::format("the ids from node.first_uid on are enough for {} sandboxes, fewer "
                               "than node.max_sandboxes and node.spare_cells together",
                               room));
}

Result<> ApplyFlag(const Keys& keys, std::string name, const std::optional<std::string>& value) {
  if (!value) return {};
  const auto key = std::ranges::find(keys, name, &SettingKey::name);
  const Result<> assigned = AssignText(std::get<TextSetting>(key->setting), *value);
  if (assigned) return {};
  std::ranges::replace(name, '_', '-');
  return Invalid(fmt::format("--{} {}", name, assigned.error().message));
}

Result<> ApplyListFlag(const Keys& keys, std::string_view name, std::string_view flag,
                       const std::vector<std::string>& values) {
  if (values.empty()) return {};
  const auto& list =
      std::get<ListSetting>(std::ranges::find(keys, name, &SettingKey::name)->setting);
  for (const std::string& value : values) {
    if (const Result<> checked = list.check(value); !checked) return Fail(flag, checked.error());
  }
  *list.value = values;
  return {};
}

Result<> ApplyClusterFlags(const Keys& keys, const SettingsFlags& flags) {
  DSEC_TRY(ApplyFlag(keys, "tls_cert", flags.tls_cert));
  DSEC_TRY(ApplyFlag(keys, "tls_key", flags.tls_key));
  DSEC_TRY(ApplyFlag(keys, "secret_file", flags.secret_file));
  DSEC_TRY(ApplyFlag(keys, "admin_key_file", flags.admin_key_file));
  DSEC_TRY(ApplyFlag(keys, "advertise", flags.advertise));
  std::vector<std::string> urls;
  for (const std::string& given : flags.etcd) {
    for (const std::string_view url : Split(given, ',')) urls.emplace_back(Trim(url));
  }
  DSEC_TRY(ApplyListFlag(keys, "etcd", "--etcd", urls));
  return ApplyListFlag(keys, "labels", "--label", flags.labels);
}

bool IsFolder(const std::string& location) {
  return !location.empty() && location.find("://") == std::string::npos;
}

Result<> MakeAbsolute(std::string& folder) {
  std::error_code error;
  const std::filesystem::path absolute = std::filesystem::absolute(folder, error);
  if (error) return Invalid(fmt::format("cannot resolve {}: {}", folder, error.message()));
  folder = absolute;
  while (folder.size() > 1 && folder.ends_with('/')) folder.pop_back();
  return {};
}

}  // namespace

Result<Settings> ParseSettings(std::string_view text, const std::string& file) {
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff") ||
      text.substr(0, 2).find('\0') != std::string_view::npos) {
    return Invalid(file + ":1: the file is in UTF-16 or UTF-32; save it as UTF-8");
  }
  toml::table document;
  try {
    document = toml::parse(text, file);
  } catch (const toml::parse_error& error) {
    return InvalidAt(error.source(), error.description());
  }
  Settings settings;
  DSEC_TRY(ApplyDocument(settings, document));
  DSEC_TRY(CheckIdRange(settings.node, document));
  const std::filesystem::path folder = std::filesystem::path(file).parent_path();
  settings.server.data_dir = folder / settings.server.data_dir;
  if (IsFolder(settings.store.location)) settings.store.location = folder / settings.store.location;
  ClusterSettings& cluster = settings.cluster;
  for (std::string* path :
       {&settings.server.tls_cert, &settings.server.tls_key, &settings.server.metrics_token_file,
        &cluster.etcd_ca, &cluster.etcd_cert, &cluster.etcd_key, &cluster.secret_file,
        &cluster.admin_key_file}) {
    if (!path->empty()) *path = folder / *path;
  }
  return settings;
}

Result<Settings> LoadSettings(const SettingsFlags& flags) {
  Settings settings;
  if (flags.config) {
    const Result<std::string> text = ReadFile(AT_FDCWD, *flags.config, kMaxFileSize);
    if (!text) return Fail("cannot read the settings in " + *flags.config, text.error());
    DSEC_LET(settings, ParseSettings(*text, *flags.config));
  }
  const Keys keys = KeysOf(settings);
  DSEC_TRY(ApplyFlag(keys, "data_dir", flags.data_dir));
  DSEC_TRY(ApplyFlag(keys, "listen", flags.listen));
  DSEC_TRY(ApplyFlag(keys, "log_level", flags.log_level));
  DSEC_TRY(ApplyClusterFlags(keys, flags));
  settings.cluster.overflow |= flags.overflow;
  if (flags.store && flags.store->empty()) {
    return Invalid("--store must be a folder or s3://BUCKET/PREFIX");
  }
  settings.store.location = flags.store.value_or(settings.store.location);

  DSEC_TRY(MakeAbsolute(settings.server.data_dir));
  if (IsFolder(settings.store.location)) DSEC_TRY(MakeAbsolute(settings.store.location));
  return settings;
}

}  // namespace dsec::cli
