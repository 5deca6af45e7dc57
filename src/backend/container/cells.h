#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <shared_mutex>
#include <string>
#include <vector>

#include "backend/container/memory_layers.h"
#include "jail/cgroups.h"
#include "jail/disk_pool.h"
#include "jail/jail.h"
#include "model/event.h"
#include "model/settings.h"

namespace dsec::container {

// A sandbox without an image yet: ids, cgroups, a disk, a socket and a waiting jail. That
// is most of the kernel's work, and it can be done before anybody asks.
struct Cell {
  std::string name;
  jail::Jail jail;
  bool has_usual_limits = false;
};

struct CellKind {
  bool latency = false;
  int monitor = -1;  // For a virtual machine: the program that takes the guest's place.
};

bool HoldsMachine(const std::string& cell);

// All that a node's containers hold on the host. Blocks; safe from any thread.
class Cells {
 public:
  // Takes over those of `recorded` that are alive, and kills all else that earlier servers ran.
  // Removing that can take minutes, and is left to Sweep.
  static Result<std::unique_ptr<Cells>> Open(const std::string& data_dir, const Settings& settings,
                                             const std::set<std::string>& recorded);
  // Ends every cell of the data directory, and undoes its changes to the host. No server may be
  // using it.
  static Result<> Destroy(const std::string& data_dir);

  // `origin` names a snapshot that the disk starts as a copy of.
  Result<Cell> Prepare(const std::string& origin = "", CellKind kind = {});
  // The same with the default limits, which a launch that wants them then need not write.
  Result<Cell> PrepareSpare();
  // `files` are laid over the image.
  Result<> Launch(Cell cell, const std::vector<std::string>& layers,
                  const jail::Resources& resources, const jail::Files& files);
  Result<> Kill(const std::string& name) const { return cgroups_->Kill(name); }
  // Succeeds on a cell that is half made or gone, and on a bare disk. What fails is left to Sweep.
  Result<> Remove(const std::string& name);
  bool NeedsSweep();
  // Removes what earlier servers and failed removals have left, until `stop`. One at a time.
  Result<> Sweep(const std::atomic<bool>& stop);
  // Ends the spawner, and gives the cgroups and the pool back if no cell is left.
  Result<> Close();

  Result<Fd> Connect(const std::string& name) const;
  bool Alive(const std::string& name) const { return cgroups_->Populated(name); }
  Result<Fd> OpenNetworkNamespace(const std::string& name) const;
  SecurityEvents Denials(const std::string& name) const;
  const jail::Cgroups& Groups() const { return *cgroups_; }
  const jail::DiskPool& Pool() const { return *pool_; }
  MemoryLayers& Memory() { return memory_; }
  // The most that one cell can be given.
  const jail::Resources& Capacity() const { return capacity_; }
  Result<> CheckShared() const;

 private:
  Cells() = default;
  Result<> OpenCgroups(const std::optional<jail::CgroupPaths>& earlier, int64_t max_tasks);
  Result<> TakeStock(const std::set<std::string>& alive);
  Result<> RemoveParts(const std::string& name) const;
  Result<std::string> TakeName(CellKind kind);
  Result<jail::Jail> Build(const std::string& name, const jail::Identity& identity,
                           const std::string& origin, CellKind kind);
  Result<Fd> Listen(const std::string& name) const;
  std::string TallyOf(const std::string& name) const;

  std::string data_dir_;
  uid_t first_uid_ = 0;
  bool merge_ = false;
  std::string filter_;
  jail::View view_;
  jail::Resources usual_;  // The default limits, but for the disk.
  jail::Files usual_files_;
  jail::Resources capacity_;
  int64_t terminals_ = 0;
  Fd guest_;
  Fd sockets_;
  std::unique_ptr<jail::Spawner> spawner_;
  std::unique_ptr<jail::Cgroups> cgroups_;
  std::unique_ptr<jail::DiskPool> pool_;
  MemoryLayers memory_;

  std::shared_mutex spawning_;  // Keeps the spawner from being ended under a Prepare.
  std::mutex mutex_;
  // Who holds each. A cell's slot decides its ids and starts its name, and a leftover may share it.
  std::vector<std::vector<std::string>> slots_;
  std::set<std::string> leftovers_;  // They keep their slots.
  bool has_retired_ = true;
};

// How many tasks the host can have at once.
int64_t HostTaskLimit();
// How many terminals all sandboxes together can have.
int64_t HostTerminalLimit();

}  // namespace dsec::container
