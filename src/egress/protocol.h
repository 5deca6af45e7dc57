#pragma once

#include <cstdint>

#include "resident/answer.h"
#include "resident/resident.h"

// What the server and the relay say to each other, with a connection for each request. The relay
// outlives upgrades of the server, so any change here needs a new version.
namespace dsec::egress {

inline constexpr Resident kRelay{"relay-process", "dsec-relay", "the network relay"};
inline constexpr int64_t kVersion = 2;

// After the arrow is the answer, unless it is Reply::kError.
enum class Kind : uint8_t {
  // kVersion, kUser and the settings -> Reply::kOk, and then kFault and kPulse for as long as both
  // live
  kHello = 3,
  // kId, kRule..., with the descriptors of Outlet the first time. Else it fails as kNotFound.
  kApply = 4,
  kEvents = 5,    // kId, kForget -> Reply::kOk with kEvent and kNumber in threes, once each
  kKeepOnly = 6,  // kId...
  kCount = 7,     // -> Reply::kOk with kNumber, of namespaces
  kFault = 8,     // kId, kSince, kTime, Reply::kText
  kPulse = 9,     // Every kPulseInterval, unless the last is still unread.
};

enum class Tag : uint8_t {
  kVersion = 3,
  kUser = 4,
  kOpen = 5,
  kProxy = 6,
  kMaxConnections = 7,
  kConnectTimeout = 8,
  kControlPort = 9,
  kService = 10,  // A message of its own, with kId, kRule... and kAddress.
  kAddress = 11,
  kId = 12,
  kRule = 13,
  kForget = 14,
  kEvent = 15,   // The kind, the target and the detail.
  kNumber = 16,  // For an event: the count, and the first and last time in microseconds.
  kSince = 17,   // Both on the steady clock.
  kTime = 18,
};

inline constexpr double kPulseInterval = 0.5;
inline constexpr double kMicroseconds = 1e6;

}  // namespace dsec::egress
