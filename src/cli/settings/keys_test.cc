#include "cli/settings/keys.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <set>

#include "base/files.h"
#include "base/text.h"
#include "cli/settings/load.h"

namespace dsec::cli {
namespace {

std::string Written(const TextSetting& setting) { return '"' + *setting.value + '"'; }
std::string Written(const ListSetting& setting) { return setting.value->empty() ? "[]" : "[...]"; }
std::string Written(const auto& setting) { return fmt::format("{}", *setting.value); }

// "table.key = value", for every key.
std::vector<std::string> Assignments(Settings settings) {
  std::vector<std::string> lines;
  for (const SettingKey& key : KeysOf(settings)) {
    const std::string value =
        std::visit([](const auto& each) { return Written(each); }, key.setting);
    lines.push_back(fmt::format("{}.{} = {}", key.table, key.name, value));
  }
  return lines;
}

TEST(SettingKeys, ThePageListsEachWithItsDefault) {
  const Result<std::string> page = ReadFile(AT_FDCWD, DSEC_SETTINGS_PAGE);
  ASSERT_TRUE(page) << page.error().message;
  std::vector<std::string> listed;
  std::string_view table;
  for (const std::string_view line : Split(*page, '\n')) {
    if (line.starts_with("## [")) table = line.substr(4, line.size() - 5);
    if (!line.starts_with("| `")) continue;
    const auto cells = Split(line, '`');
    listed.push_back(fmt::format("{}.{} = {}", table, cells.at(1), cells.at(3)));
  }
  EXPECT_EQ(listed, Assignments({}));
}

TEST(SettingKeys, EveryDefaultIsAccepted) {
  for (const std::string& line : Assignments({})) {
    if (line.ends_with("[...]")) continue;
    const Result<Settings> parsed = ParseSettings(line, "f");
    ASSERT_TRUE(parsed) << parsed.error().message;
    EXPECT_EQ(Assignments(*parsed), Assignments({}));
  }
}

TEST(SettingKeys, EveryMemberHasExactlyOne) {
  Settings settings;
  std::set<const void*> members;
  size_t covered = sizeof(decltype(settings.languages)) + sizeof(decltype(settings.services));
  for (const SettingKey& key : KeysOf(settings)) {
    std::visit(
        [&](const auto& setting) {
          EXPECT_TRUE(members.insert(setting.value).second) << key.name;
          covered += std::max(sizeof(*setting.value), alignof(Settings));  // A flag is padded.
        },
        key.setting);
  }
  EXPECT_EQ(covered, sizeof settings) << "a member of Settings has no row in KeysOf";
}

}  // namespace
}  // namespace dsec::cli
