#pragma once

#include <optional>
#include <string>

#include "backend/container/cells.h"
#include "backend/vm/hardware.h"
#include "base/message.h"
#include "machine/protocol.h"

namespace dsec::vm {

// All that a monitor is told.
struct Order {
  Shape shape;
  Devices devices;
  std::optional<Message> launch;
  // Empty to boot.
  Fd state;
  Fd ram;  // That goes with the state. Also for a boot, if it is shared.
  bool share_ram = false;
  bool launched = false;
  bool foreign_disk = false;
  int64_t disk_quota = 0;
};

// A cell that is being made into a machine. It is removed unless it is kept. Blocks.
class Site {
 public:
  static Result<Site> Prepare(container::Cells& cells, int monitor, bool latency);
  Site(Site&& other) noexcept
      : cells_(other.cells_),
        name_(std::exchange(other.name_, {})),
        cell_(std::move(other.cell_)) {}
  Site& operator=(Site&&) = delete;
  ~Site();

  // A new file on the cell's disk, which its jail has no path to.
  Result<Fd> Create(const std::string& name) const;
  std::string PathOf(const std::string& name) const;

  // Returns once QEMU runs.
  Result<> Start(const Order& order, double cpus, const Settings& settings);
  Result<> AwaitLaunch(double seconds) const;
  // The machine stays stopped until the result is closed.
  Result<Fd> Freeze() const;
  const std::string& Name() const { return name_; }
  std::string Keep() && { return std::exchange(name_, {}); }

 private:
  Site(container::Cells& cells, container::Cell cell)
      : cells_(cells), name_(cell.name), cell_(std::move(cell)) {}

  container::Cells& cells_;
  std::string name_;
  container::Cell cell_;
};

// Returns the connection after a kOk.
Result<Fd> AskMonitor(container::Cells& cells, const std::string& cell, const Message& request,
                      const std::vector<int>& fds = {});
Result<> AwaitLaunchOf(container::Cells& cells, const std::string& cell, double seconds);
// Runs a command that does nothing and needs no program of the image's. An emulator has then
// translated most of what the first real one needs.
Result<> Rehearse(container::Cells& cells, const std::string& cell);
// Zeros for a machine that is gone. Does not wait for its monitor.
machine::Hits ReadHits(container::Cells& cells, const std::string& cell);
// Of a machine that has been frozen with its memory.
Result<Fd> OpenSavedState(container::Cells& cells, const std::string& cell);

}  // namespace dsec::vm
