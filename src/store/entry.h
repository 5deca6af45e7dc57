#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "store/object_store.h"

namespace dsec::store {

// A small object that refers to layers: a name, a note, part of a hold, or a sweep. It carries its
// own checksum, so that damage cannot hide a layer from a clean-up.
struct Entry {
  std::string label;                // One line.
  std::vector<std::string> layers;  // Digests.
  std::string value;
};

std::string EncodeEntry(const Entry& entry);
// Empty unless it is whole, and of this version.
std::optional<Entry> DecodeEntry(std::string_view text);
// Empty if there is none. One that is damaged or of a newer format is kLayerUnavailable.
Result<std::optional<Entry>> ReadEntry(ObjectStore& objects, const std::string& key);

Result<std::vector<Object>> ListAll(ObjectStore& objects, const std::string& prefix);

// Keys are hashes, so that any text of any length is safe in them. `area` is from layout.h.
std::string ProjectPrefix(const char* area, std::string_view project);
std::string EntryKey(const char* area, std::string_view project, std::string_view name);

struct ListedEntry {
  std::string key;
  Result<Entry> entry;  // An error only if it is damaged, or of a newer format.
};
// Leaves out only those that are removed meanwhile.
Result<std::vector<ListedEntry>> ReadEntries(ObjectStore& objects, const std::string& prefix);

}  // namespace dsec::store
