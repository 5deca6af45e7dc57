#pragma once

#include <string>
#include <string_view>
#include <vector>

// Every create's key falls into a slot, and every slot has one owner among the members. All
// versions of dsec in a cluster must agree on both.
namespace dsec::cluster {

inline constexpr size_t kSlots = 1024;

// The same on every machine, unlike std::hash.
uint64_t StableHash(std::string_view text);

inline size_t SlotOf(std::string_view key) { return StableHash(key) % kSlots; }

// By slot; empty without members. A member that comes or goes moves only its own slots.
std::vector<std::string> OwnersAmong(const std::vector<std::string>& members);

}  // namespace dsec::cluster
