#pragma once

#include <array>
#include <cstdint>
#include <string_view>

// What the server, a machine's monitor and its agent say to each other. The monitor is PID 1 of the
// machine's jail, and runs QEMU. The agent is inside, and starts the guest. A machine keeps the
// monitor and the agent that it was started with, and both are of one build.
namespace dsec::machine {

// QEMU's descriptors. It opens them as /dev/fd/N.
namespace place {
inline constexpr int kQmp = 3;
inline constexpr int kLine = 4;
inline constexpr int kConsole = 5;
inline constexpr int kIncoming = 6;  // A saved state to start from.
inline constexpr int kRam = 7;       // The memory that goes with it, if the state lacks that.
inline constexpr int kKvm = 8;
inline constexpr int kScreen = 9;
inline constexpr int kFirstDevice = 10;
// The monitor's alone.
inline constexpr int kState = -1;  // Where it saves the machine.
inline constexpr int kLock = -2;   // Keeps QEMU's files from being removed.
}  // namespace place

// The monitor's descriptor for place::kState, which the server opens through /proc.
inline constexpr int kStateDescriptor = 1000;

// How often the agent says the workload met its limit of memory, of tasks and of disk. The monitor
// keeps the totals in a file, which the server opens in the same way.
using Hits = std::array<int64_t, 3>;
inline constexpr int kHitsDescriptor = 1001;

inline constexpr std::string_view kLineName = "dsec.line";  // Of the virtio serial port.
inline constexpr std::string_view kShimPath = "/qemu/shim.so";

inline constexpr int kEntropySize = 64;

// A machine's network is among the addresses that stand for no name.
inline constexpr const char* kNetwork = "198.18.0.128/25";
inline constexpr const char* kNetmask = "255.255.255.128";
inline constexpr const char* kGateway = "198.18.0.130";
inline constexpr const char* kOwnAddress = "198.18.0.143";

// Slots on the PCI bus. Layers take eight functions of each slot from theirs on.
namespace slot {
inline constexpr int kDisk = 7;
inline constexpr int kExchange = 8;  // A stream of files, as in jail/tree_stream.h.
inline constexpr int kExtras = 9;    // The kernel's modules, or the agent for a system of its own.
inline constexpr int kLayers = 10;
}  // namespace slot
inline constexpr int kFunctions = 8;
inline constexpr int kMostLayers = 160;

// The server's first message to a monitor, with a descriptor for each kPlace -> kOk or kError
enum class Order : uint8_t {
  kOrder = 1,
  kArgument,  // QEMU's, but for its memory.
  kPlace,
  kRamSize,
  kShareRam,   // Write to place::kRam, in order to make a template.
  kLaunch,     // For the agent. Without it the machine is ready once it has booted.
  kLaunched,   // The saved state has had it.
  kOwnSystem,  // It boots from its disk, and may have no agent.
  kReboots,
  kForeignDisk,  // A workload has written it.
  kMaxOutput,
  kStallShare,
};

// On the line between monitor and agent. The agent may be hostile.
enum class Frame : uint8_t {
  kSync = 1,  // The agent has started; the monitor answers in kind.
  kRollCall,  // -> kSync
  kWake,      // kTime, kEntropy, kFresh: the machine has just been started or continued.
  // kMemory, kTasks, kColdAfter, kPath and kContent..., kLayer..., kSeeded, kExport, kModules
  // -> kReady or kFailed. A repeat starts nothing.
  kLaunch,
  kReady,
  kFailed,     // kText
  kSuspend,    // kSerial, kFlush -> kSuspended. Nothing more is sent either way until kWake.
  kSuspended,  // kSerial
  kAwake,      // After a kWake with kFresh.
  kOff,        // The workload has asked for the power to be cut.
  kHits,       // A kCount for each of Hits, since the last such frame.

  // All from here on have kChannel.
  kOpen,    // To the guest, or with kContent, a request of wire's about a place -> kOpened
  kOpened,  // With kText if it failed.
  kBytes,   // kContent
  kCredit,  // kCount more bytes may be sent.
  kEnd,     // No more bytes come.
  kClose,
};

enum class Part : uint8_t {
  kText = 1,
  kContent,
  kChannel,
  kCount,
  kSerial,
  kFlush,
  kTime,
  kEntropy,
  kFresh,  // The monitor is another, and knows no channel.
  kMemory,
  kTasks,
  kColdAfter,
  kPath,
  kLayer,   // In threes, lowest first: where its data starts, its size, and 1 for DAX.
  kSeeded,  // The exchange has the files to start with.
  kExport,  // Write the disk's files to the exchange, and start nothing.
  kModules,
};

}  // namespace dsec::machine
