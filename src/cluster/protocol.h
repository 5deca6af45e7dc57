#pragma once

#include <string>
#include <string_view>

#include "base/message.h"
#include "model/caller.h"

// What gateways and nodes say to a node beside the API's own requests: a message in the body of a
// POST, and one in the answer. Versions may differ within a cluster, so numbers never change.
namespace dsec::cluster {

// By how the node queues them.
inline constexpr std::string_view kPromptPath = "/node/prompt";

inline constexpr std::string_view kCreatePath = "/node/create";

enum class Kind : uint8_t {
  kAnswer = 1,
  kReport = 2,      // -> kEpoch, and a report's fields.
  kFindWorker = 3,  // kKey -> kCaller, if it is a worker's.
  kHandOver = 4,    // kEpoch, kSlot... -> kClaim...
  kClaim = 5,       // kEpoch, kKey, kNode?, kRound?, kUnsent? -> kNode?, kRound.
  kCreate = 6,      // kEpoch, kCaller, kOpId, kSpec, kNode (the owner), kRound, kMayQueue?,
                    // an error? -> kSandbox or an error, kRefused?, a report's load.
};

enum class Tag : uint8_t {
  kCode = 1,  // Of an error, like the next.
  kMessage = 2,
  kEpoch = 3,
  kKey = 4,
  kNode = 5,
  kRound = 6,
  kUnsent = 7,
  kSlot = 8,
  kClaim = 9,
  kCaller = 10,
  kOpId = 11,
  kSpec = 12,  // JSON, like the next.
  kSandbox = 13,
  kMayQueue = 14,
  kRefused = 15,
  kStale = 16,  // With an error: the two sides disagree about who owns the key.
  kExpiresAt = 17,
  kShownAgain = 18,

  kProject = 32,
  kRequestId = 33,
  kWorker = 34,
  kJob = 35,
  kKeyName = 36,
  kRole = 37,

  kRun = 48,
  kSerial = 49,
  kSandboxes = 50,
  kStrain = 51,
  kHolding = 52,
  kMillicpus = 53,
  kMemoryMb = 54,
  kDiskMb = 55,
  kVersion = 56,
  kBackend = 57,
  kLabel = 58,
  kOverflow = 59,
  kCapacity = 60,
  kDefaults = 61,
  kMaxSandboxes = 62,
  kImage = 63,
};

Message& AddError(Message& message, const Error& error);
Result<> ErrorIn(const Message& message);
// The failure that asks a sender to refresh its directory and try again.
Failure StaleView();
bool IsStaleView(const Error& error);

// A node believes a peer about who is asking. Over HTTP this stands in the key's place.
std::string EncodeCaller(const Caller& caller);
Result<Caller> DecodeCaller(std::string_view text);

}  // namespace dsec::cluster
