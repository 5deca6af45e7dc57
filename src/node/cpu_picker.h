#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace dsec::node {

// Chooses a command's CPUs. The quota is what limits it; the mask makes `nproc` and thread pools
// see that limit. Choosing anew for each command keeps two busy ones off the same CPU.
class CpuPicker {
 public:
  // The CPUs count as busy while it is held.
  using Lease = std::shared_ptr<const std::vector<int>>;

  explicit CpuPicker(const std::vector<int>& cpus);
  static std::vector<int> OwnCpus();

  // A `latency` command weighs more than any number of others, since it never waits for them.
  Lease Pick(double cpus, bool background = false, bool latency = false);
  // For a background process while somebody waits for it. Skips numbers that it does not know.
  Lease Hold(const std::vector<int64_t>& numbers, bool latency = false);

 private:
  struct Cpu {
    int number = 0;
    int64_t load = 0;
  };

  static Lease Occupy(const std::vector<Cpu*>& chosen, bool latency);

  std::vector<Cpu> cpus_;
  // These break ties. Background processes take turns among themselves, since nothing else keeps
  // them apart.
  size_t turn_ = 0;
  size_t background_turn_ = 0;
};

}  // namespace dsec::node
