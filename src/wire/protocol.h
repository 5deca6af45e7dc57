#pragma once

#include <cstdint>
#include <string_view>

#include "base/message.h"

// What the node and dsec-guest say to each other. Each operation has a connection of its own, which
// gives flow control and cancellation for nothing. Guests outlive server upgrades and journals
// store these messages, so a number below never changes its meaning.
namespace dsec::wire {

inline constexpr int64_t kVersion = 1;
inline constexpr size_t kChunkSize = 256 << 10;  // The most bytes in a kData or kOutput.

// Any request may be answered by kError. After the arrow is the answer otherwise.
enum class Kind : uint8_t {
  kOk = 1,
  kError = 2,  // kCode, kText
  kData = 3,   // kBytes

  kConfigure = 10,  // kEnv..., kSecret..., kCwd, kUser -> kOk
  kStatus = 11,     // -> kOk with kVersion, kBusy, kKilledByHost, kSecret...
  // -> kOk once all commands stand still. They and their timeouts do until the connection closes.
  // With kWithMemory, a virtual machine also saves its state.
  kFreeze = 12,
  // The same until a kResume. -> kOk; after a second, even if a process is still in the kernel
  kPause = 13,
  kResume = 14,  // -> kOk

  // kId, kDigest, kScript or kArgument..., kShell, kEnv..., kCwd, kUser, kTimeout, kBytes,
  // kKeepOpen, kMaxOutput, kMerge, kLossless, kRows, kCols, kCpu..., kBackground -> kProcess if
  // kBackground, else kOutput... kResult
  kStart = 20,
  kWait = 21,        // kId -> kProcess, and once it has ended kOutput... kResult
  kAttach = 22,      // kId, kOffset twice -> kOk with kCpu..., kOutput... as they come, kResult
  kInput = 23,       // kId, kOperation, kKeepOpen, then kData... kOk -> kOk
  kSignal = 24,      // kId, kOperation, kNumber -> kOk
  kResize = 25,      // kId, kRows, kCols -> kOk
  kList = 26,        // -> kProcess... kOk
  kRelease = 27,     // kId: the node has stored the answer to kStart. Not answered.
  kOpenShell = 28,   // kId, kDigest, kEnv..., kCwd, kUser, kCpu... -> kOk
  kCloseShell = 29,  // kId -> kOk

  kProcess = 40,  // kId, kPid, kText, kBusy, kTerminal, kCpu...
  kOutput = 41,   // kStream, kOffset, kBytes
  // kExitCode or kNumber, kTimedOut, kOutOfMemory, kKilledByHost, kTotal twice, kDuration,
  // kCpuTime, kStalled, kShellExited, kIoWait, kMemoryWait, kAlone, kSpan twice, kHeld...
  kResult = 42,
  // kPath, kMode, kTotal, kUid, kGid, kModified, kText, kTargetMode, kOwner, kGroup
  kFile = 43,
  kChanges = 44,  // kChange and kPath, in pairs

  kFindUser = 59,  // kUser -> kFile with kOwner, and its home as kPath

  // All take kPath, and kUser or kOwner.
  kReadFile = 60,       // kTotal, the most bytes -> kOk, kData... kOk
  kWriteFile = 61,      // kMode, then kData... kOk -> kOk
  kReadArchive = 62,    // as kReadFile
  kWriteArchive = 63,   // as kWriteFile
  kStat = 64,           // -> kFile
  kListDirectory = 65,  // -> kFile... kOk
  kMakeDirectory = 66,  // -> kOk
  kRemove = 67,         // -> kOk
  kMove = 68,           // kTarget -> kOk
  kWatch = 69,          // kRecursive -> kOk, kChanges... for as long as the connection lasts

  // Only a virtual machine's monitor takes these. A place is the kNumber of a port on the machine's
  // loopback, or an abstract socket's kPath.
  kConnectTo = 70,   // A place -> kOk; kOk -> kOk, and then plain bytes both ways
  kListenAt = 71,    // A place -> kOk
  kAcceptAt = 72,    // As kConnectTo, once something has connected there
  kScreenshot = 73,  // -> kData... kOk
  kPress =
      74,  // kBytes..., each a message with kKey or kButton and kDown, or kCols and kRows -> kOk
  kReadConsole = 75,   // kOffset -> kOutput
  kWriteConsole = 76,  // kBytes -> kOk
  kHibernate = 77,     // -> kOk
  kAwaitLaunch = 78,   // kTimeout -> kOk
};

enum class Tag : uint8_t {
  kCode = 1,
  kText = 2,
  kBytes = 3,
  kVersion = 4,
  kBusy = 5,
  kEnv = 6,  // NAME=value, like kSecret.
  kSecret = 7,
  kCwd = 8,
  kUser = 9,
  kId = 10,
  kDigest = 11,  // Of the request, to tell a repeat from a clash.
  kScript = 12,
  kArgument = 13,
  kShell = 14,
  kTimeout = 15,
  kKeepOpen = 16,
  kMaxOutput = 17,
  kMerge = 18,
  kRows = 19,
  kCols = 20,
  kCpu = 21,
  kBackground = 22,
  kOffset = 23,
  kOperation = 24,
  kNumber = 25,  // Of a signal.
  kPid = 26,
  kTerminal = 27,
  kStream = 28,  // 0 for stdout, 1 for stderr.
  kExitCode = 29,
  kTimedOut = 30,
  kOutOfMemory = 31,
  kKilledByHost = 32,  // At any time in the sandbox's life.
  kTotal = 33,
  kDuration = 34,
  kCpuTime = 35,
  kStalled = 36,
  kShellExited = 37,
  kPath = 38,
  kMode = 39,
  kUid = 40,
  kGid = 41,
  kModified = 42,
  kLossless = 43,
  kIoWait = 44,     // How long some process of the sandbox waited for a disk.
  kAlone = 45,      // As this is sent, the sandbox has no process but the guest.
  kStoreWait = 46,  // Added by the node: the part of kIoWait that was for the store.
  kMemoryWait = 47,
  kReclaimWait = 48,  // Added by the node: the waits for memory that it had taken or lacked.
  // Both come in pairs, a start and an end, in microseconds on the host's steady clock.
  kSpan = 50,
  kHeld = 51,        // The command may have waited for input, or for its output to be taken.
  kOutageWait = 52,  // Added by the node: the part of kHeld in which no server answered.
  kWithMemory = 53,
  kKey = 54,
  kButton = 55,
  kDown = 56,
  kOwner = 57,
  kGroup = 58,
  kTarget = 59,
  kTargetMode = 60,  // Of what a link leads to.
  kRecursive = 61,
  kChange = 62,
};

enum class Change : uint8_t { kCreate = 0, kWrite = 1, kRemove = 2, kRename = 3, kChmod = 4 };

// The guest's arguments name its descriptors, from 3 on.
namespace role {
inline constexpr std::string_view kListener = "listener";
inline constexpr std::string_view kCommands = "commands";  // The v2 cgroup above all commands.
inline constexpr std::string_view kJoin = "join";          // A v1 `tasks` file.
inline constexpr std::string_view kOomKills = "oom-kills";
inline constexpr std::string_view kLimitHits = "limit-hits";
inline constexpr std::string_view kOuterHits = "outer-hits";
inline constexpr std::string_view kThrottle = "throttle";
inline constexpr std::string_view kForbidden = "forbidden";  // Notices from the seccomp filter.
inline constexpr std::string_view kRefusals = "refusals";    // As in refusals.h.
}  // namespace role

inline constexpr std::string_view kDefaultPath =
    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

inline bool IsFileOperation(const Message& request) {
  return request.Kind<Kind>() >= Kind::kFindUser && request.Kind<Kind>() <= Kind::kWatch;
}

Message Encode(const Error& error);
// kOk, or the error.
Message Encode(const Result<>& result);
// Of a kError. Bounds the text, since the guest is not trusted.
Error DecodeError(const Message& message);

// Of a kChanges. Empty if it is malformed.
std::optional<std::vector<std::pair<Change, std::string>>> DecodeChanges(const Message& message);

// The error for an op_id that comes again with another request.
Failure Clash(std::string_view op_id);

}  // namespace dsec::wire
