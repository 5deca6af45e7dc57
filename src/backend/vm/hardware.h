#pragma once

#include <memory>
#include <string>
#include <vector>

#include "backend/vm/kit.h"
#include "model/sandbox.h"

namespace dsec::vm {

// All that a kernel sees while it boots. Machines of one shape start from one snapshot.
struct Shape {
  Flavour flavour = Flavour::kMicro;
  std::shared_ptr<const Kit> kit;
  bool kvm = false;
  int cpus = 1;
  int64_t ram_mb = 0;
  int64_t dax_mb = 0;

  // A workload's limits hold inside. The machine has more, for its kernel and its guest.
  void Fit(const Limits& limits);
};

// QEMU's arguments, but for its memory and the devices below.
std::vector<std::string> ArgumentsFor(const Shape& shape);
// What a machine needs besides in order to boot, or to boot again.
std::vector<std::string> BootArguments(const Shape& shape);

// What is attached to a machine, with the descriptors that QEMU reads it from.
class Devices {
 public:
  void AddDisk(int slot, Fd file, bool writable, std::string_view serial = "dsec");
  // A qcow2 for a machine's changes, over the disk that it boots from.
  void AddOverlay(Fd overlay, Fd base, bool base_is_qcow2);
  void AddLayer(int index, Fd file, int64_t size, bool dax);

  const std::vector<std::string>& Arguments() const { return arguments_; }
  // From place::kFirstDevice on.
  const std::vector<Fd>& Files() const { return files_; }

 private:
  std::string Take(Fd file);
  std::string FileNode(Fd file, bool writable);
  void AddBlock(const std::string& node, const std::string& options);

  std::vector<std::string> arguments_;
  std::vector<Fd> files_;
};

}  // namespace dsec::vm
