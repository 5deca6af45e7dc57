#include <malloc.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <cstdlib>

#include "api/fusion/api.h"
#include "api/native/api.h"
#include "backend/container/container_backend.h"
#include "backend/fncall/calls.h"
#include "backend/vm/driver.h"
#include "base/files.h"
#include "base/log.h"
#include "base/version.h"
#include "cli/data_dir.h"
#include "cli/server_commands.h"
#include "cluster/keys.h"
#include "cluster/sqlite_store.h"
#include "egress/client.h"
#include "image/library.h"
#include "jail/mounts.h"
#include "loader/mounts.h"
#include "node/node.h"
#include "workflow/build/builder.h"
#include "workflow/calls/sandboxed_calls.h"
#include "workflow/functions/registry.h"
#include "workflow/judge/judge.h"

namespace dsec {
namespace {

Result<> RaiseDescriptorLimit() {
  rlimit limit{};
  DSEC_TRY(Sys(getrlimit(RLIMIT_NOFILE, &limit), "read the descriptor limit"));
  limit.rlim_cur = limit.rlim_max;
  return Sys(setrlimit(RLIMIT_NOFILE, &limit), "raise the descriptor limit");
}

Task<> TellOfTermination(bool& terminated, Condition& changed) {
  DSEC_CO_TRY(co_await WaitForTermination());
  terminated = true;
  changed.NotifyAll();
  co_return Ok();
}

Task<Caller> AuthenticateAnybody(Keys& keys, SandboxService& sandboxes, std::string key) {
  Result<Caller> caller = co_await keys.Authenticate(key);
  if (caller) co_return caller;
  if (std::optional<Caller> worker = sandboxes.FindWorker(key)) co_return std::move(*worker);
  co_return caller;
}

// Returns only if the server cannot start.
Task<> Run(Loop& loop, Settings settings, Fd host_mounts) {
  const std::string& dir = settings.server.data_dir;
  DSEC_CO_TRY(RemoveTree(AT_FDCWD, dir + "/url"));
  // First, so that clients wait in its backlog during a restart.
  DSEC_CO_LET(http::Server server, http::Server::Listen(loop, HttpOptions(settings.server)));

  DSEC_CO_LET(const auto state, OpenSqliteStore(dir + "/state.db", Durability::kPowerCut));
  DSEC_CO_LET(const auto records, OpenSqliteStore(dir + "/node.db", Durability::kProcessCrash));
  Keys keys(*state);
  DSEC_CO_TRY(co_await keys.EnsureAdminKey(dir + "/admin.key"));
  DSEC_CO_LET(const store::Store shared, store::JoinStore(settings.store, dir));
  DSEC_CO_LET(const auto way_out,
              egress::OpenEgress(settings, server.Address(), host_mounts.Get()));
  DSEC_CO_LET(const auto mounts, OpenNodeMounts(loop, shared, settings, std::move(host_mounts)));
  DSEC_CO_LET(const auto images, OpenImageLibrary(loop, shared, *mounts, dir, settings.image));
  const auto machines = vm::MakeDriver(settings);
  const auto backend = container::MakeBackend(loop, *mounts, settings, *machines);
  DSEC_CO_LET(const auto node,
              co_await OpenNode(loop, *backend, *way_out, *images, *records, settings));
  DSEC_CO_TRY(mounts->Start());
  const auto builder = MakeImageBuilder(*node, *images, settings);
  DSEC_CO_LET(const auto cgroups, container::CgroupsOfNode(dir, settings.node));
  const auto lanes = fncall::MakeCalls(loop, *images, *mounts, *way_out, cgroups.root,
                                       cgroups.max_tasks, settings);
  const auto calls = calls::MakeSandboxedCalls(*lanes, *node, *images, *way_out, settings);
  judge::Judge judge(loop, *calls, settings);
  functions::Registry functions(loop, *calls, *images, *state, settings);

  const native::Services services{*node, *images, *builder, *mounts, *calls, judge, functions};
  const Authenticator authenticate = [&keys](std::string key) {
    return keys.Authenticate(std::move(key));
  };
  const Authenticator authenticate_workers_too = [&](std::string key) {
    return AuthenticateAnybody(keys, *node, std::move(key));
  };
  const auto native = MakeNativeApi(services, authenticate_workers_too, settings.server);
  const auto api = MakeFusionApi(*calls, authenticate, settings.server, *native);

  // The signals are caught before anybody learns that the server is up.
  bool terminated = false;
  Condition changed;
  loop.Start("catch signals", TellOfTermination(terminated, changed));
  co_await Sleep(0);
  const std::string url = "http://" + server.Address();
  DSEC_CO_TRY(ReplaceFile(AT_FDCWD, dir + "/url", url + "\n", 0644));
  loop.Start("accept connections", server.Serve(*api));
  log::Info("serving", {{"url", url}, {"key_file", dir + "/admin.key"}, {"version", Version()}});

  if (!terminated) co_await changed.Wait();
  log::IfFailed("store forecasts", co_await node->Close());
  log::IfFailed("end calls", co_await lanes->Close());
  log::IfFailed("release spare sandboxes", co_await backend->Close());
  log::IfFailed("release idle layers", mounts->Close());
  log::IfFailed("end the relay", way_out->Close());
  log::Info("exiting");
  // Requests in flight end as in a crash, which clients and sandboxes are built to ride out.
  std::_Exit(0);
}

}  // namespace

Result<> Serve(const Settings& settings) {
  DSEC_TRY(log::SetLevel(settings.server.log_level));
  umask(022);
  // Else glibc learns to keep large results on its heap, which then never shrinks.
  mallopt(M_MMAP_THRESHOLD, 1 << 20);
  mallopt(M_TRIM_THRESHOLD, 4 << 20);
  DSEC_LET(const cli::DataDir dir, cli::ClaimDataDir(settings.server.data_dir));
  DSEC_TRY(RaiseDescriptorLimit());
  DSEC_LET(Fd host_mounts, OpenAt(AT_FDCWD, "/proc/self/ns/mnt", O_RDONLY));
  DSEC_TRY(jail::EnterPrivateMounts());
  std::signal(SIGPIPE, SIG_IGN);
  Settings resolved = settings;
  resolved.server.data_dir = dir.path;
  Loop loop;
  return loop.Run(Run(loop, std::move(resolved), std::move(host_mounts)));
}

}  // namespace dsec
