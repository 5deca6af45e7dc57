#pragma once

#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "model/command.h"
#include "model/verify.h"

namespace dsec {

// What a caller asks for. Unset limits take the node's defaults.
struct SandboxSpec {
  std::string op_id;  // Repeating it returns the first sandbox.
  std::string image;
  std::vector<std::string> layers;  // Stacked on the image; later ones win.
  std::string backend = "container";
  std::optional<double> cpus;
  std::optional<int64_t> memory_mb;
  std::optional<int64_t> disk_mb;
  std::optional<int64_t> max_tasks;
  std::vector<std::string> network;
  std::string qos = "best_effort";
  std::optional<double> pause_after;  // Infinite for never, like the next.
  std::optional<double> stop_after;
  std::optional<double> max_lifetime;
  std::optional<double> deadline;  // Seconds from when it is ready, whether it is idle or not.
  bool pause_at_deadline = false;  // Else it stops.
  std::string job;
  bool worker = false;  // It gets a key for its job's other sandboxes, and a way to the API.
  StringMap labels;
  ProcessContext context;
  StringMap secrets;
  std::optional<CommandLine> start;  // Runs in the background as the process "start".
  bool start_image_command = false;  // The same, with the image's ENTRYPOINT and CMD.
  std::optional<CommandLine> ready;  // Repeated until it exits with 0.
  std::optional<double> ready_timeout;
  StringMap node_labels;  // Its node has them all.

  // Never taken from a request. A gateway that has other nodes to try wants no waiting for room.
  bool may_queue = true;
  // Set if the quotas have been checked. With a failure, only a repeat of `op_id` is answered.
  std::optional<Result<>> clearance;
};

struct Limits {
  double cpus = 1;
  int64_t memory_mb = 1024;
  int64_t disk_mb = 10240;
  int64_t max_tasks = 1024;
};

enum class SandboxState : uint8_t { kRunning, kPaused, kStopped, kLost };
std::string_view NameOf(SandboxState state);
std::optional<SandboxState> SandboxStateNamed(std::string_view name);

// A later one outranks an earlier.
enum class Pauser : uint8_t { kIdle, kLease, kCaller };
std::string_view NameOf(Pauser pauser);
std::optional<Pauser> PauserNamed(std::string_view name);

// What runs a virtual machine's instructions. Both are empty for a container.
struct Accelerator {
  std::string name;  // "kvm" or "emulation".
  std::string reason;
};

struct SandboxInfo {
  std::string id;
  std::string node;
  std::string project;
  SandboxState state = SandboxState::kRunning;
  std::string reason;  // Why it is stopped or lost.
  std::string image;
  std::string image_digest;
  std::vector<std::string> layers;
  std::vector<std::string> layer_digests;  // Of each of those, as an image.
  std::string backend;
  Accelerator accelerator;
  Limits limits;
  std::vector<std::string> network;
  std::string qos;
  std::optional<double> pause_after;  // Unset for never, like the next two.
  std::optional<double> stop_after;
  std::optional<double> max_lifetime;
  std::optional<double> deadline_at;  // Seconds since 1970. It does nothing while it is paused.
  bool pause_at_deadline = false;
  std::string job;
  bool worker = false;
  StringMap labels;
  ProcessContext context;  // As the caller gave it, without the image's part.
  std::vector<std::string> secret_names;
  double created_at = 0;            // Seconds since 1970.
  std::optional<double> paused_at;  // Only while it is paused, like the next.
  std::optional<Pauser> paused_by;
  std::optional<double> ended_at;
  std::optional<LastVerdict> verdict;
};

// Sizes are in bytes.
struct PauseReport {
  SandboxInfo sandbox;
  int64_t reclaimed = 0;
  int64_t left = 0;
  int64_t swapped = 0;
  std::string not_reclaimed;  // What stays in memory and why, for people.
};

// A place in the order of listings: a time of creation in microseconds, and an id.
using ListPlace = std::pair<int64_t, std::string>;
inline ListPlace PlaceInList(double created_at, std::string id) {
  return {std::llround(created_at * 1e6), std::move(id)};
}

// Matches the sandboxes that have all of what is set.
struct SandboxFilter {
  std::string job;
  StringMap labels;
  bool include_ended = false;
  std::optional<SandboxState> state;
  std::string verdict;               // The last one's status by name, or "none".
  std::optional<double> min_reward;  // Inclusive, like the next.
  std::optional<double> max_reward;
  bool newest_first = false;
  std::optional<ListPlace> after;  // In that order.
  size_t limit = SIZE_MAX;
};

}  // namespace dsec
