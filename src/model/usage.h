#pragma once

#include <cstdint>
#include <optional>
#include <string>

// What sandboxes use, and what their node has. Sizes are in bytes.
namespace dsec {

// The share of the last 10 seconds in which something waited.
struct Pressure {
  double cpu = 0;
  double memory = 0;
  double io = 0;
};

struct CpuUsage {
  double time = 0;
  double waited = 0;  // Something could run and did not.
};

struct MemoryUsage {
  int64_t resident = 0;   // With the two below, and the kernel's own.
  int64_t cache = 0;      // Of files.
  int64_t anonymous = 0;  // Of processes and /dev/shm: only swap can take it.
  int64_t swap = 0;
};

struct Usage {
  CpuUsage cpu;
  MemoryUsage memory;
  int64_t disk = 0;
  int64_t tasks = 0;
  Pressure pressure;
};

// As far as the node's sandboxes may use it.
struct NodeMemory {
  int64_t total = 0;
  int64_t available = 0;  // Free, or cache that the kernel can drop.
  int64_t swap_total = 0;
  int64_t swap_free = 0;
};

struct NodeUsage {
  NodeMemory memory;
  int64_t swap_stored = 0;  // What the server's own zram takes.
  int64_t merged = 0;       // What KSM saves.
  Pressure pressure;
};

struct NodeStats {
  std::string name;
  double cpus = 0;
  NodeUsage usage;
  int64_t memory_expected = 0;  // The growth still forecast for recent starts.
  int64_t disk_total = 0;
  int64_t queued = 0;
};

// A live sandbox, as its node last read it.
struct LastReading {
  std::string id;
  std::string image;
  std::string job;
  bool paused = false;
  double created_at = 0;
  double cpu_limit = 0;
  double cpu_use = 0;  // Between the last two readings.
  int64_t memory_limit = 0;
  int64_t memory = 0;
};

// Sums over live sandboxes.
struct Stats {
  // The limits, divided by what the node has.
  struct Overcommit {
    double cpu = 0;
    double memory = 0;
    double disk = 0;
  };

  int64_t running = 0;
  int64_t paused = 0;
  double cpu_limit = 0;
  int64_t memory_limit = 0;
  int64_t disk_limit = 0;
  double cpu_use = 0;  // CPUs kept busy lately.
  Usage usage;         // Its pressure is the worst sandbox's, or the node's.
  Overcommit overcommit;
  std::optional<NodeStats> node;
};

}  // namespace dsec
