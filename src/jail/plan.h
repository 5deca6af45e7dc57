#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "base/fd.h"
#include "base/message.h"

// What the server tells the spawner and its children. Both are always of the same build.
namespace dsec::jail {

inline constexpr int kMaxLayers = 200;  // They travel as descriptors, 253 at most in a message.

// For prctl. They are newer than the oldest headers that dsec builds with.
inline constexpr int kSetMemoryMerge = 67;
inline constexpr int kGetMemoryMerge = 68;

// A sandbox's ids on the host.
struct Identity {
  static constexpr uid_t kOwnIds = 65536;

  // How many fit from node.first_uid on. The first range of ids is for their owners.
  static int Slots(int64_t first_uid) {
    return static_cast<int>((((int64_t{1} << 31) - first_uid) / kOwnIds) - 1);
  }
  static Identity InSlot(uid_t first_uid, uid_t slot) {
    return {.root = first_uid + ((slot + 1) * kOwnIds), .owner = first_uid + slot};
  }

  uid_t root = 0;   // Its 0, and the start of kOwnIds ids that no other sandbox has.
  uid_t owner = 0;  // Owns its user namespace, runs its PID 1, and has no number inside.
};

// The highest ranges of ids are for function calls.
inline constexpr int kCallSlots = 2048;

// What a first process may do beyond a container's root. A warm interpreter joins the namespaces of
// each call, and a guest places shells on CPUs.
enum class Extra : uint8_t { kNone, kJoining, kPlacing };

enum class Step : uint8_t {
  kMakeNamespaces,  // kOwner
  // kOwner, kRoot, kFilter, kHidden..., kRole..., kOwnCore, kMerge, kPath and kContent in pairs;
  // the descriptors of Slot, then one for each kRole but the last
  kPrepare,
  kLaunch,  // kPath and kContent in pairs, kMemory; a descriptor for each layer, lowest first
  kBegin,   // For the spawner itself: kFilter
};

enum class Field : uint8_t {
  kPid,
  kOwner,
  kRoot,
  kFilter,
  kHidden,
  kRole,
  kPath,
  kContent,
  kMemory,
  kOwnCore,
  kMerge,
};

enum Slot : uint8_t { kUser, kNet, kIpc, kUts, kCgroup, kDisk, kProgram, kSlots };

struct Parcel {
  Message message;
  std::vector<Fd> fds;
};

Result<std::array<Fd, 2>> MakeSocketPair();

// These block, on a Unix stream socket.
Result<> SendParcel(int socket, const Message& message, const std::vector<int>& fds);
Result<Parcel> ReceiveParcel(int socket);

// A child answers a step with one zero byte, or with the reason for failing and its exit.
Result<> ReportDone(int socket);
Result<> AwaitDone(int socket);

}  // namespace dsec::jail
