#pragma once

#include "node/sandbox.h"

// Takes a sandbox's memory back, and accounts for the waits that this causes.
namespace dsec::node {

inline constexpr int64_t kAllMemory = INT64_MAX / 2;
inline constexpr int64_t kWorthTaking = 1 << 20;

struct Reclaimed {
  MemoryUsage before;
  MemoryUsage after;
};

// Ends early if the sandbox is used meanwhile.
Task<Reclaimed> Reclaim(std::shared_ptr<Sandbox> box, int64_t bytes);
// All of a paused sandbox's, unless it has been resumed by its turn.
void ReclaimLater(std::shared_ptr<Sandbox> box);

// Why processes' memory would stay; empty if there is swap for it.
std::string LackOfSwap(const NodeMemory& memory);

// The part of a command's `waits` for memory and disks that is the node's doing: it lacked memory
// after `began`, or had taken the sandbox's pages.
double BlameForMemory(Sandbox& box, double began, double memory_wait, double io_wait);
// The part of its `cpu_time` that may have gone into bringing swapped pages back.
double BlameForSwapping(Sandbox& box, double cpu_time);
// For a reading that may show swapping by the kernel or by an earlier server.
void NoteSwap(Sandbox& box, int64_t swap);

}  // namespace dsec::node
