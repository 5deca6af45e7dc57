#pragma once

#include <cstdint>

#include "resident/answer.h"
#include "resident/resident.h"

// What the server and the data process say to each other, with a connection for each request. The
// process outlives upgrades of the server, so any change here or in board.h needs a new version.
namespace dsec::loader {

inline constexpr Resident kDataProcess{"data-process", "dsec-data", "the data process"};
inline constexpr int64_t kVersion = 3;

// Any request may be answered by kError. After the arrow is the answer otherwise.
enum class Kind : uint8_t {
  kOk = 1,
  kError = 2,  // As in resident/answer.h.
  // kVersion, kEnv... and the store's settings -> kOk with the board, kLayer..., kOk
  kHello = 3,
  kMount = 4,     // kDigest, kDeadline, kOnlyCached -> kLayer
  kUnmount = 5,   // kId -> kOk
  kPrefetch = 6,  // kDigest... -> kProgress... kOk
  kLayer = 7,     // kDigest, kId, kCell, with a detached copy of the mount
  kProgress = 8,  // kDone, kTotal
  kOpenFlat = 9,  // kId -> kOk with kDataStart, kTotal and the file
};

enum class Tag : uint8_t {
  kVersion = 3,
  kEnv = 4,  // NAME=value
  kLocation = 5,
  kEndpoint = 6,
  kRegion = 7,
  kCacheMb = 8,
  kRate = 9,
  kDeadline = 10,  // In seconds from now.
  kDigest = 11,
  kId = 12,
  kCell = 13,
  kOnlyCached = 14,  // Refuse unless the cache has the whole layer.
  kDone = 15,
  kTotal = 16,
  kDataStart = 17,
};

}  // namespace dsec::loader
