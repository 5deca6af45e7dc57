#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/task.h"
#include "model/caller.h"
#include "model/sandbox.h"

// Between a node and the cluster that it is part of. `dsec serve` is a cluster of one.
namespace dsec {

// What quotas count: live sandboxes, and the sums of their limits.
struct Holding {
  int64_t sandboxes = 0;
  int64_t millicpus = 0;
  int64_t memory_mb = 0;

  static Holding Of(const Limits& limits) {
    return {1, std::llround(limits.cpus * 1000), limits.memory_mb};
  }
  Holding& Add(const Holding& other, int64_t times = 1) {
    sandboxes += times * other.sandboxes;
    millicpus += times * other.millicpus;
    memory_mb += times * other.memory_mb;
    return *this;
  }
};
using Holdings = std::map<std::string, Holding>;  // By project.

struct NodeLoad {
  int64_t sandboxes = 0;
  // The larger of the shares of its memory and its CPUs that are in use or forecast.
  double strain = 0;
};

class Allowance {
 public:
  virtual ~Allowance() = default;
  // Before sandboxes start. They count until the result is dropped, by when the node must count
  // them itself. `spec` is null for a fork.
  virtual Task<std::shared_ptr<void>> Admit(std::string project, Holding wanted,
                                            const SandboxSpec* spec) = 0;
};

class LocalNode {
 public:
  virtual ~LocalNode() = default;

  virtual const std::string& Name() const = 0;
  virtual Limits Capacity() const = 0;
  virtual NodeLoad Load() = 0;
  virtual const Holdings& Held() const = 0;
  // For a request that has a sandbox's own token and no key. Empty unless it is alive.
  virtual std::string ProjectOf(const std::string& id) const = 0;
  virtual std::vector<std::string> LiveIds() const = 0;
  // Empty unless the key is that of a live worker.
  virtual std::optional<Caller> FindWorker(std::string_view key) = 0;
  // Ends that sandbox as lost, or with no id all of them.
  virtual Task<> Lose(std::string id, std::string reason) = 0;
};

// A sandbox's id is its node's name and then its create's key. The key follows from the op_id, so
// finding a repeat needs no index.
inline constexpr size_t kNodeNameSize = 7;
std::string CreateKey(const Caller& caller, std::string_view op_id);

// A worker's key names its node, which alone knows it. The other gives nothing for another key.
std::string NewWorkerKey(std::string_view node);
std::string NodeOfWorkerKey(std::string_view key);

}  // namespace dsec
