#include "store/entry.h"

#include <algorithm>
#include <span>

#include "base/sha256.h"
#include "base/text.h"
#include "store/layout.h"
#include "store/parallel.h"

namespace dsec::store {
namespace {

constexpr std::string_view kEntryVersion = "dsec-entry 1 ";
constexpr size_t kMaxEntrySize = size_t{1} << 30;

}  // namespace

std::optional<Entry> DecodeEntry(std::string_view text) {
  const size_t line_end = text.find('\n');
  if (!text.starts_with(kEntryVersion) || line_end == std::string_view::npos) return std::nullopt;
  const std::string_view rest = text.substr(line_end + 1);
  const size_t head_end = rest.find("\n\n");
  if (text.substr(0, line_end).substr(kEntryVersion.size()) != Sha256Hex(rest) ||
      head_end == std::string_view::npos) {
    return std::nullopt;
  }
  const auto lines = Split(rest.substr(0, head_end), '\n');
  return Entry{std::string(lines[0]),
               {lines.begin() + 1, lines.end()},
               std::string(rest.substr(head_end + 2))};
}

std::string EncodeEntry(const Entry& entry) {
  std::string rest = entry.label + "\n";
  for (const std::string& layer : entry.layers) rest += layer + "\n";
  rest += "\n" + entry.value;
  return std::string(kEntryVersion) + Sha256Hex(rest) + "\n" + rest;
}

Result<std::optional<Entry>> ReadEntry(ObjectStore& objects, const std::string& key) {
  // Twice, since 3FS cuts short a file that is replaced under its reader.
  for (int attempt = 0; attempt < 2; ++attempt) {
    DSEC_LET(const auto text, objects.Get(key, kMaxEntrySize));
    if (!text) return std::nullopt;
    if (auto entry = DecodeEntry(*text)) return entry;
    if (IsNewer(*text, "dsec-entry")) {
      return UnknownFormat(Code::kLayerUnavailable, "the store's object " + key);
    }
  }
  return Fail(Code::kLayerUnavailable, "the store's object " + key + " is damaged");
}

Result<std::vector<Object>> ListAll(ObjectStore& objects, const std::string& prefix) {
  std::vector<Object> all;
  DSEC_TRY(objects.List(prefix, [&](const Object& object) {
    all.push_back(object);
    return Ok();
  }));
  return all;
}

std::string ProjectPrefix(const char* area, std::string_view project) {
  return area + Sha256Hex(project) + "/";
}

std::string EntryKey(const char* area, std::string_view project, std::string_view name) {
  return ProjectPrefix(area, project) + Sha256Hex(name);
}

Result<std::vector<ListedEntry>> ReadEntries(ObjectStore& objects, const std::string& prefix) {
  DSEC_LET(const auto listed, ListAll(objects, prefix));
  std::vector<ListedEntry> entries(listed.size());
  DSEC_TRY(InParallel(listed.size(), [&](size_t at) -> Result<> {
    const std::string& key = listed[at].key;
    auto entry = ReadEntry(objects, key);
    if (!entry) {
      if (entry.error().code != Code::kLayerUnavailable) return Fail(entry.error());
      entries[at] = {key, Fail(entry.error())};
    } else if (auto& found = *entry) {
      entries[at] = {key, std::move(*found)};
    }
    return {};
  }));
  std::erase_if(entries, [](const ListedEntry& entry) { return entry.key.empty(); });
  return entries;
}

}  // namespace dsec::store
