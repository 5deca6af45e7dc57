#include "backend/container/cells.h"

#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/statvfs.h>
#include <sys/sysinfo.h>
#include <sys/un.h>

#include <algorithm>

#include "backend/container/container_backend.h"
#include "backend/container/denials.h"
#include "backend/container/host_memory.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "jail/cgroup_files.h"
#include "jail/seals.h"
#include "jail/seccomp.h"
#include "wire/protocol.h"

namespace dsec {
std::string_view GuestProgram();
std::string_view SpawnerProgram();
}  // namespace dsec

namespace dsec::container {
namespace {

using jail::CgroupPaths;
using jail::Identity;

constexpr const char* kMachineMark = "-vm";  // In a cell's name.

// Within the data directory.
constexpr const char* kCgroupRecord = "/cgroups";
constexpr const char* kRetired = "/retired";  // Records of cgroups that are yet to be removed.
constexpr const char* kPoolFile = "/pool.btrfs";
constexpr const char* kPoolMount = "/pool";
constexpr const char* kMemoryMount = "/memory";
constexpr const char* kSockets = "/guests";
constexpr const char* kTallies = "/refusals";

Result<std::optional<CgroupPaths>> CgroupsInFile(const std::string& record) {
  const auto text = ReadFile(AT_FDCWD, record);
  if (!text && text.error().system_error == ENOENT) return std::optional<CgroupPaths>();
  if (!text) return Fail(text.error());
  const auto paths = jail::ParseCgroupPaths(*text);
  if (!paths) return Fail(record, paths.error());
  return std::optional(*paths);
}

Result<std::optional<CgroupPaths>> RecordedCgroups(const std::string& data_dir) {
  return CgroupsInFile(data_dir + kCgroupRecord);
}

// Dying processes still hold the old pool's space, which the next pool's size is to count as free.
void AwaitEmpty(const std::string& group) {
  const double deadline = SteadyTime() + 3;
  while (SteadyTime() < deadline && jail::HasProcesses(group)) usleep(5000);
}

// Kills all cells and forgets them, but for their cgroups, which take far longer to remove.
Result<> Retire(const std::string& data_dir) {
  DSEC_LET(const std::optional<CgroupPaths> recorded, RecordedCgroups(data_dir));
  if (recorded) {
    const Result<> killed = jail::Set(recorded->unified, "cgroup.kill", 1);
    if (!killed && !jail::Missing(killed)) return killed;
    AwaitEmpty(recorded->unified);
  }
  DSEC_TRY(RestoreHostMemory(data_dir));
  for (const char* name : {kSockets, kTallies, kPoolFile}) {
    DSEC_TRY(RemoveTree(AT_FDCWD, data_dir + name));
  }
  if (!recorded) return {};
  DSEC_TRY(MakeDir(AT_FDCWD, data_dir + kRetired, 0700));
  const std::string record = data_dir + kCgroupRecord;
  const std::string retired = data_dir + kRetired + "/" + RandomHex(6);
  return Sys(rename(record.c_str(), retired.c_str()), "retire", record);
}

Result<> RemoveRetired(const std::string& data_dir) {
  const std::string folder = data_dir + kRetired;
  const auto names = ListDir(AT_FDCWD, folder);
  if (!names) return names.error().system_error == ENOENT ? Ok() : Fail(names.error());
  for (const std::string& name : *names) {
    DSEC_LET(const auto root, CgroupsInFile(fmt::format("{}/{}", folder, name)));
    if (root) DSEC_TRY(jail::Cgroups::Destroy(*root));
  }
  return RemoveTree(AT_FDCWD, folder);
}

Result<int64_t> PoolSizeFor(const std::string& data_dir, const NodeSettings& settings) {
  if (settings.pool_mb != 0) return settings.pool_mb << 20;
  struct statvfs status{};
  DSEC_TRY(Sys(statvfs(data_dir.c_str(), &status), "examine", data_dir));
  const auto megabytes = static_cast<int64_t>((status.f_bavail * status.f_frsize / 10 * 9) >> 20);
  constexpr int64_t kLeast = 256;
  constexpr int64_t kMost = 15 << 20;  // ext4 has no file of 16 TiB.
  if (megabytes >= kLeast) return std::min(megabytes, kMost) << 20;
  return Fail(Code::kHostUnsupported, data_dir + " has too little free space for sandboxes' disks");
}

// Through the directory's descriptor, because a socket's path may have only 107 bytes.
sockaddr_un AddressOf(int directory, const std::string& name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  (PathOf(directory) + "/" + name).copy(address.sun_path, sizeof address.sun_path - 1);
  return address;
}

Result<Fd> NewSocket() {
  return SysFd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "open a socket");
}

size_t SlotOf(const std::string& name) { return ParseInt(Split(name, '-').front()).value_or(-1); }

int64_t KernelValue(const std::string& name, int64_t otherwise) {
  const std::string text = ReadFile(AT_FDCWD, "/proc/sys/kernel/" + name).value_or("");
  return ParseInt(Trim(text)).value_or(otherwise);
}

int64_t MaxTasks(const NodeSettings& settings) {
  return settings.max_tasks != 0 ? settings.max_tasks : HostTaskLimit() / 4 * 3;
}

}  // namespace

bool HoldsMachine(const std::string& cell) { return cell.find(kMachineMark) != std::string::npos; }

Result<NodeCgroups> CgroupsOfNode(const std::string& data_dir, const NodeSettings& settings) {
  DSEC_LET(const std::optional<CgroupPaths> root, RecordedCgroups(data_dir));
  if (!root) return Fail(Code::kInternal, data_dir + kCgroupRecord + " is missing");
  return NodeCgroups{*root, MaxTasks(settings)};
}

int64_t HostTaskLimit() {
  return std::min(KernelValue("pid_max", 32768), KernelValue("threads-max", 32768));
}

int64_t HostTerminalLimit() {
  return KernelValue("pty/max", 4096) - KernelValue("pty/reserve", 1024);
}

Result<std::unique_ptr<Cells>> Cells::Open(const std::string& data_dir,
                                           const Settings& all_settings,
                                           const std::set<std::string>& recorded) {
  const NodeSettings& settings = all_settings.node;
  DSEC_LET(std::optional<CgroupPaths> earlier, RecordedCgroups(data_dir));
  std::set<std::string> alive;
  for (const std::string& name : recorded) {
    if (earlier && jail::Cgroups::Populated(*earlier, name)) alive.insert(name);
  }
  if (alive.empty()) {
    DSEC_TRY(Retire(data_dir));
    earlier.reset();
  }

  std::unique_ptr<Cells> cells(new Cells());
  cells->data_dir_ = data_dir;
  cells->first_uid_ = settings.first_uid;
  cells->merge_ = all_settings.memory.merge;
  cells->slots_.resize(std::max(Identity::Slots(settings.first_uid) - jail::kCallSlots, 0));
  DSEC_LET(const jail::ContainerFilters filters, jail::CompileContainerFilters());
  cells->filter_ = filters.sandbox;
  DSEC_LET(cells->view_, jail::View::OfHost());
  const Limits& usual = all_settings.sandbox.limits;
  cells->usual_ = {.cpus = usual.cpus, .memory = usual.memory_mb << 20, .tasks = usual.max_tasks};
  cells->usual_files_ = cells->view_.FilesFor(cells->usual_);
  DSEC_LET(cells->guest_, jail::SealProgram("dsec-guest", GuestProgram()));
  for (const char* name : {kSockets, kTallies}) DSEC_TRY(MakeDir(AT_FDCWD, data_dir + name, 0700));
  DSEC_LET(cells->sockets_, OpenDir(AT_FDCWD, data_dir + kSockets));
  DSEC_LET(cells->spawner_, jail::Spawner::Start(SpawnerProgram(), filters.spawner));
  DSEC_TRY(cells->OpenCgroups(earlier, MaxTasks(settings)));
  DSEC_TRY(cells->cgroups_->ShareCpus(all_settings.cpu.best_effort_share));
  if (const auto set = cells->cgroups_->LimitMemory(all_settings.memory.limit_mb << 20); !set) {
    return Fail("apply memory.limit_mb to the live sandboxes", set.error());
  }
  DSEC_LET(const int64_t size, alive.empty() ? PoolSizeFor(data_dir, settings) : 0);
  DSEC_LET(auto pool,
           jail::DiskPool::Open(data_dir + kPoolFile, data_dir + kPoolMount, size, !alive.empty()));
  cells->pool_ = std::make_unique<jail::DiskPool>(std::move(pool));
  cells->capacity_ = cells->cgroups_->Within({.memory = get_phys_pages() * getpagesize(),
                                              .disk = cells->pool_->Size(),
                                              .tasks = HostTaskLimit()});
  constexpr int kShareOfMemory = 32;
  DSEC_TRY(cells->memory_.Mount(data_dir + kMemoryMount, cells->capacity_.memory / kShareOfMemory));
  cells->terminals_ = HostTerminalLimit();
  DSEC_TRY(cells->TakeStock(alive));
  return cells;
}

Result<> Cells::OpenCgroups(const std::optional<CgroupPaths>& earlier, int64_t max_tasks) {
  CgroupPaths root = earlier.value_or(CgroupPaths());
  if (!earlier) {
    DSEC_LET(const CgroupPaths own, jail::ClaimCgroups("dsec", spawner_->Pid()));
    root = own.Child("dsec-" + RandomHex(4));
    // Recorded before they exist, so that no crash can lose them.
    DSEC_TRY(ReplaceFile(AT_FDCWD, data_dir_ + kCgroupRecord, jail::FormatCgroupPaths(root), 0644));
  }
  DSEC_LET(auto cgroups, jail::Cgroups::Open(root, spawner_->Pid(), max_tasks));
  cgroups_ = std::make_unique<jail::Cgroups>(std::move(cgroups));
  spawner_->OnRestart([this](pid_t pid) { return cgroups_->PlaceSpawner(pid); });
  return {};
}

Result<> Cells::TakeStock(const std::set<std::string>& alive) {
  std::vector<std::string> names = cgroups_->Cells();
  DSEC_LET(const auto disks, pool_->Names());
  DSEC_LET(const auto sockets, ListDir(sockets_.Get(), "."));
  names.insert(names.end(), disks.begin(), disks.end());
  names.insert(names.end(), sockets.begin(), sockets.end());
  for (const std::string& name : std::set(names.begin(), names.end())) {
    if (SlotOf(name) < slots_.size()) slots_[SlotOf(name)].push_back(name);
    if (alive.contains(name)) continue;
    // Now, or it would run beside the repeat of its create.
    log::IfFailed("end a half-made sandbox", Kill(name));
    leftovers_.insert(name);
  }
  return {};
}

bool Cells::NeedsSweep() {
  const std::scoped_lock lock(mutex_);
  return has_retired_ || !leftovers_.empty();
}

Result<> Cells::Sweep(const std::atomic<bool>& stop) {
  Result<> swept = RemoveRetired(data_dir_);
  std::set<std::string> names;
  {
    const std::scoped_lock lock(mutex_);
    has_retired_ = !swept;
    names.swap(leftovers_);
  }
  for (const std::string& name : names) {
    if (stop) break;  // The next server finds the rest.
    if (Result<> removed = Remove(name); swept) swept = std::move(removed);
  }
  return swept;
}

Result<> Cells::Destroy(const std::string& data_dir) {
  DSEC_LET(const std::optional<CgroupPaths> recorded, RecordedCgroups(data_dir));
  // With the record first, since a full disk may have no room to retire it.
  if (recorded) DSEC_TRY(jail::Cgroups::Destroy(*recorded));
  DSEC_TRY(RemoveTree(AT_FDCWD, data_dir + kCgroupRecord));
  DSEC_TRY(RemoveRetired(data_dir));
  return Retire(data_dir);
}

Result<> Cells::Close() {
  const std::scoped_lock spawning(spawning_);
  spawner_.reset();
  return cgroups_->Cells().empty() ? Destroy(data_dir_) : Ok();
}

Result<std::string> Cells::TakeName(CellKind kind) {
  const std::scoped_lock lock(mutex_);
  const auto slot = std::ranges::find_if(slots_, &std::vector<std::string>::empty);
  if (slot == slots_.end()) {
    return Fail(Code::kOverloaded, "every range of user ids is taken; lower node.first_uid");
  }
  return slot->emplace_back(fmt::format("{}-{}{}{}", slot - slots_.begin(), RandomHex(6),
                                        kind.monitor >= 0 ? kMachineMark : "",
                                        kind.latency ? jail::kLatencySuffix : ""));
}

Result<Cell> Cells::Prepare(const std::string& origin, CellKind kind) {
  const std::shared_lock spawning(spawning_);
  if (!spawner_) return Fail(Code::kUnavailable, "the server is exiting");
  DSEC_LET(const std::string name, TakeName(kind));
  const auto slot = static_cast<int>(SlotOf(name));
  auto jail = Build(name, Identity::InSlot(first_uid_, slot), origin, kind);
  if (jail) return Cell{name, std::move(*jail)};
  log::IfFailed("remove a half-made sandbox", Remove(name));
  return Fail("prepare a sandbox", jail.error());
}

Result<Cell> Cells::PrepareSpare() {
  DSEC_LET(Cell cell, Prepare());
  // If the host refuses them, the launch says so.
  cell.has_usual_limits = cgroups_->Limit(cell.name, usual_).has_value();
  return cell;
}

Result<jail::Jail> Cells::Build(const std::string& name, const Identity& identity,
                                const std::string& origin, CellKind kind) {
  jail::Jail::Parts parts{.identity = identity,
                          .filter = filter_,
                          .hidden = view_.Hidden(),
                          .files = usual_files_,
                          .program = kind.monitor >= 0 ? kind.monitor : guest_.Get(),
                          .notices = wire::role::kForbidden,
                          .own_core = kind.latency,
                          .merge = merge_};
  DSEC_LET(const Fd cgroup, cgroups_->Make(name));
  DSEC_LET(parts.namespaces, jail::OpenNamespaces(*spawner_, identity, cgroup.Get()));
  DSEC_LET(const Fd guest_cgroup, cgroups_->Divide(name, identity.root));
  parts.cgroup = guest_cgroup.Get();
  DSEC_LET(parts.disk, origin.empty() ? pool_->Make(name) : pool_->Copy(origin, name));

  DSEC_LET(Fd listener, Listen(name));
  DSEC_LET(jail::Cgroups::Handles handles, cgroups_->OpenHandles(name));
  parts.descriptors.emplace_back(wire::role::kListener, std::move(listener));
  DSEC_LET(Fd tally, OpenAt(AT_FDCWD, TallyOf(name), O_RDWR | O_CREAT | O_EXCL, 0600));
  parts.descriptors.emplace_back(wire::role::kRefusals, std::move(tally));
  parts.descriptors.emplace_back(wire::role::kCommands, std::move(handles.commands));
  parts.descriptors.emplace_back(wire::role::kOomKills, std::move(handles.oom_kills));
  parts.descriptors.emplace_back(wire::role::kLimitHits, std::move(handles.limit_hits));
  if (handles.outer_hits) {
    parts.descriptors.emplace_back(wire::role::kOuterHits, std::move(handles.outer_hits));
  }
  parts.descriptors.emplace_back(wire::role::kThrottle, std::move(handles.throttle));
  for (Fd& tasks : handles.legacy_tasks) {
    parts.descriptors.emplace_back(wire::role::kJoin, std::move(tasks));
  }
  return jail::Jail::Prepare(*spawner_, std::move(parts));
}

Result<> Cells::Launch(Cell cell, const std::vector<std::string>& layers,
                       const jail::Resources& resources, const jail::Files& files) {
  const bool usual = resources.cpus == usual_.cpus && resources.memory == usual_.memory &&
                     resources.tasks == usual_.tasks;
  if (!usual || !cell.has_usual_limits) DSEC_TRY(cgroups_->Limit(cell.name, resources));
  jail::Files all = view_.FilesFor(resources);
  all.insert(files.begin(), files.end());
  DSEC_TRY(std::move(cell.jail).Launch(layers, all, resources.memory, !HoldsMachine(cell.name)));
  // Last, since overlayfs would mount the copy of a full disk read-only.
  return pool_->Limit(cell.name, resources.disk);
}

Result<> Cells::RemoveParts(const std::string& name) const {
  DSEC_TRY(cgroups_->Remove(name));
  DSEC_TRY(pool_->Remove(name));
  DSEC_TRY(memory_.Remove(name));
  DSEC_TRY(RemoveTree(AT_FDCWD, TallyOf(name)));
  return RemoveTree(sockets_.Get(), name);
}

Result<> Cells::Remove(const std::string& name) {
  Result<> removed = RemoveParts(name);
  const std::scoped_lock lock(mutex_);
  if (!removed) leftovers_.insert(name);
  if (removed && SlotOf(name) < slots_.size()) std::erase(slots_[SlotOf(name)], name);
  return removed;
}

// The guest holds the only copy, so a new server can connect, and a dead guest refuses.
Result<Fd> Cells::Listen(const std::string& name) const {
  DSEC_LET(Fd listener, NewSocket());
  const sockaddr_un address = AddressOf(sockets_.Get(), name);
  DSEC_TRY(Sys(bind(listener.Get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
               "bind the guest's socket"));
  DSEC_TRY(Sys(listen(listener.Get(), SOMAXCONN), "listen for the guest"));
  return listener;
}

Result<Fd> Cells::Connect(const std::string& name) const {
  auto stream = NewSocket();
  if (!stream) return Fail(Code::kOverloaded, stream.error().message);
  const sockaddr_un address = AddressOf(sockets_.Get(), name);
  if (connect(stream->Get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) {
    return stream;
  }
  Error error = SystemFailure("reach the sandbox's guest").value();
  const bool gone = error.system_error == ECONNREFUSED || error.system_error == ENOENT;
  error.code = gone ? Code::kSandboxLost : Code::kOverloaded;
  return Fail(error);
}

Result<Fd> Cells::OpenNetworkNamespace(const std::string& name) const {
  DSEC_LET(const Fd process, cgroups_->OpenGuestProcess(name));
  return OpenAt(process.Get(), "ns/net", O_RDONLY);
}

std::string Cells::TallyOf(const std::string& name) const {
  return fmt::format("{}{}/{}", data_dir_, kTallies, name);
}

SecurityEvents Cells::Denials(const std::string& name) const {
  return ReadDenials(*cgroups_, name, TallyOf(name));
}

Result<> Cells::CheckShared() const {
  DSEC_TRY(pool_->CheckRoom());
  DSEC_TRY(cgroups_->CheckTasks());
  constexpr int64_t kLeastFree = 16;
  // The limit is read anew only when it seems near, in case it has been raised.
  const int64_t wanted = KernelValue("pty/nr", 0) + kLeastFree;
  if (wanted <= terminals_ || wanted <= HostTerminalLimit()) return {};
  return Fail(Code::kNodeExhausted, "the host's terminals (kernel.pty.max) are used up");
}

}  // namespace dsec::container
