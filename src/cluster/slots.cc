#include "cluster/slots.h"

#include <algorithm>

namespace dsec::cluster {
namespace {

// SplitMix64's finaliser.
uint64_t Scramble(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

}  // namespace

uint64_t StableHash(std::string_view text) {
  uint64_t hash = text.size();
  for (const char byte : text) hash = Scramble(hash + static_cast<unsigned char>(byte));
  return hash;
}

// Rendezvous hashing: a slot goes to the member that scores highest with it.
std::vector<std::string> OwnersAmong(const std::vector<std::string>& members) {
  std::vector<std::string> owners(members.empty() ? 0 : kSlots);
  std::vector<uint64_t> seeds(members.size());
  std::ranges::transform(members, seeds.begin(), StableHash);
  for (size_t slot = 0; slot < owners.size(); ++slot) {
    const auto score = [&](uint64_t seed) { return Scramble(seed + slot); };
    owners[slot] = members[std::ranges::max_element(seeds, {}, score) - seeds.begin()];
  }
  return owners;
}

}  // namespace dsec::cluster
