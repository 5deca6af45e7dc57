#include "node/cpu_picker.h"

#include <sched.h>

#include <algorithm>
#include <cmath>

namespace dsec::node {

CpuPicker::CpuPicker(const std::vector<int>& cpus) {
  for (const int number : cpus) cpus_.push_back({number});
}

std::vector<int> CpuPicker::OwnCpus() {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  sched_getaffinity(0, sizeof mask, &mask);
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &mask)) cpus.push_back(cpu);
  }
  return cpus;
}

CpuPicker::Lease CpuPicker::Pick(double cpus, bool background, bool latency) {
  size_t& turn = background ? background_turn_ : turn_;
  std::vector<Cpu*> chosen(cpus_.size());
  for (size_t i = 0; i < cpus_.size(); ++i) chosen[i] = &cpus_[(turn + i) % cpus_.size()];
  std::ranges::stable_sort(chosen, {}, &Cpu::load);
  chosen.resize(std::min(chosen.size(), static_cast<size_t>(std::ceil(cpus))));
  turn += chosen.size();
  return Occupy(chosen, latency);
}

CpuPicker::Lease CpuPicker::Hold(const std::vector<int64_t>& numbers, bool latency) {
  std::vector<Cpu*> chosen;
  for (Cpu& cpu : cpus_) {
    if (std::ranges::count(numbers, cpu.number) != 0) chosen.push_back(&cpu);
  }
  return Occupy(chosen, latency);
}

CpuPicker::Lease CpuPicker::Occupy(const std::vector<Cpu*>& chosen, bool latency) {
  const int64_t weight = latency ? 1 << 20 : 1;
  std::vector<int> numbers;
  for (Cpu* cpu : chosen) {
    cpu->load += weight;
    numbers.push_back(cpu->number);
  }
  return {new std::vector(std::move(numbers)), [chosen, weight](const std::vector<int>* held) {
            for (Cpu* cpu : chosen) cpu->load -= weight;
            delete held;
          }};
}

}  // namespace dsec::node
