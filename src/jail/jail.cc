#include "jail/jail.h"

#include <fmt/format.h>
#include <poll.h>

#include "base/files.h"
#include "jail/mounts.h"

namespace dsec::jail {
namespace {

// Ids above a sandbox's own come from one range that all share. They turn up as owners in images
// and in tars, and an id with no mapping would make chown fail.
std::string IdMap(const Identity& identity) {
  constexpr uint32_t kHalf = 1U << 31;
  return fmt::format("0 {0} {1}\n{1} {2} {3}\n", identity.root, Identity::kOwnIds, kHalf,
                     kHalf - Identity::kOwnIds);
}

}  // namespace

Result<Namespaces> OpenNamespaces(Spawner& spawner, const Identity& identity, int cgroup) {
  DSEC_LET(
      Spawner::Child child,
      spawner.Spawn(Message(Step::kMakeNamespaces).AddInt(Field::kOwner, identity.owner), cgroup));
  DSEC_LET(const Fd process, OpenDir(AT_FDCWD, fmt::format("/proc/{}", child.pid)));
  // An answer also proves that the pid was still this child's.
  DSEC_TRY(AwaitDone(child.socket.Get()));
  for (const char* map : {"uid_map", "gid_map"}) {
    DSEC_TRY(WriteFile(process.Get(), map, IdMap(identity)));
  }
  Namespaces namespaces;
  for (size_t slot = 0; const char* name : {"ns/user", "ns/net", "ns/ipc", "ns/uts", "ns/cgroup"}) {
    DSEC_LET(namespaces.at(slot++), OpenAt(process.Get(), name, O_RDONLY));
  }
  child.socket.Reset();
  pollfd ended{.fd = child.pidfd.Get(), .events = POLLIN};
  DSEC_TRY(Sys(TEMP_FAILURE_RETRY(poll(&ended, 1, -1)), "wait for a process"));
  return namespaces;
}

Result<Jail> Jail::Prepare(Spawner& spawner, Parts parts) {
  if (!spawner.Filtered()) return Fail(Code::kInternal, "the spawner has no seccomp filter");
  DSEC_LET(Spawner::Child child, spawner.Spawn(Message(Step::kPrepare), parts.cgroup));
  DSEC_LET(const Fd disk, CloneIdmapped(parts.disk, parts.namespaces[kUser].Get(), false));
  Message message(Step::kPrepare);
  message.AddInt(Field::kRoot, parts.identity.root)
      .AddInt(Field::kOwner, parts.identity.owner)
      .Add(Field::kFilter, parts.filter)
      .AddFlag(Field::kOwnCore, parts.own_core)
      .AddFlag(Field::kMerge, parts.merge);
  for (const std::string& name : parts.hidden) message.Add(Field::kHidden, name);
  for (const auto& [path, content] : parts.files) {
    message.Add(Field::kPath, path).Add(Field::kContent, content);
  }
  std::vector<int> fds;
  for (const Fd& space : parts.namespaces) fds.push_back(space.Get());
  fds.insert(fds.end(), {disk.Get(), parts.program});
  for (const auto& [role, fd] : parts.descriptors) {
    message.Add(Field::kRole, role);
    fds.push_back(fd.Get());
  }
  message.Add(Field::kRole, parts.notices);
  DSEC_TRY(SendParcel(child.socket.Get(), message, fds));
  DSEC_TRY(AwaitDone(child.socket.Get()));
  return Jail(std::move(child.socket), std::move(parts.namespaces[kUser]), std::move(parts.files));
}

Result<> Jail::CheckOwnable(const std::string& path) const {
  DSEC_TRY(CloneIdmapped(path, user_namespace_.Get(), true));
  return {};
}

Result<> Jail::Launch(const std::vector<std::string>& layers, const Files& files, int64_t memory,
                      bool owned) && {
  const Fd socket = std::move(socket_);
  Message message(Step::kLaunch);
  message.AddInt(Field::kMemory, memory);
  for (const auto& [path, content] : files) {
    const auto written = files_.find(path);
    if (written != files_.end() && written->second == content) continue;
    message.Add(Field::kPath, path).Add(Field::kContent, content);
  }
  std::vector<Fd> trees;
  std::vector<int> fds;
  for (const std::string& layer : layers) {
    DSEC_LET(trees.emplace_back(), CloneIdmapped(layer, owned ? user_namespace_.Get() : -1, true));
    fds.push_back(trees.back().Get());
  }
  if (!SendParcel(socket.Get(), message, fds)) {
    return Fail(Code::kUnavailable, "the sandbox's first process was killed");
  }
  DSEC_LET(const std::string complaint, ReadUpTo(socket.Get(), 4096));
  if (!complaint.empty()) return Fail(Code::kInternal, complaint);
  return {};
}

}  // namespace dsec::jail
