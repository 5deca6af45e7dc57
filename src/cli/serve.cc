#include "api/console/front.h"
#include "api/e2b/api.h"
#include "api/fusion/api.h"
#include "base/log.h"
#include "cli/machinery.h"
#include "cli/monitoring.h"
#include "cli/role.h"
#include "cli/server_commands.h"
#include "cluster/keys.h"
#include "cluster/membership.h"
#include "cluster/quotas.h"
#include "cluster/sqlite_store.h"

namespace dsec::cli {
namespace {

// Workers reach it in plain HTTP, through the relay.
Task<Caller> AuthenticateAnybody(const Settings& settings, cluster::Keys& keys, LocalNode& node,
                                 const http::Request& request, std::string key) {
  if (!keys.Knows(key)) {
    if (std::optional<Caller> worker = node.FindWorker(key)) co_return std::move(*worker);
  }
  DSEC_CO_TRY(CheckEncrypted(settings.server, request));
  co_return co_await keys.Authenticate(std::move(key));
}

Task<bool> HasTraces(SandboxService& sandboxes, Caller caller) {
  const SandboxFilter any{.include_ended = true, .limit = 1};
  DSEC_CO_LET(const auto listed, co_await sandboxes.List(caller, any));
  DSEC_CO_LET(const auto jobs, co_await sandboxes.ListJobs(caller, false));
  co_return !listed.empty() || !jobs.empty();
}

// Returns only if the server cannot start.
Task<> RunAlone(Loop& loop, Settings settings, Fd host_mounts) {
  // First, so that clients wait in its backlog during a restart.
  DSEC_CO_LET(http::Server server, http::Server::Listen(loop, HttpOptions(settings.server)));
  DSEC_CO_LET(const auto tls, ServerTls(settings.server));
  DSEC_CO_LET(const std::string token, ReadMetricsToken(settings.server));
  DSEC_CO_LET(const auto state,
              OpenSqliteStore(settings.server.data_dir + "/state.db", Durability::kPowerCut));
  cluster::Directory directory(*state);
  cluster::Keys keys(directory);
  DSEC_CO_TRY(co_await keys.EnsureAdminKey(AdminKeyFile(settings), true));
  Machinery::Plan plan{settings, *state, server.Address(), std::move(host_mounts)};
  DSEC_CO_LET(const auto machinery, co_await Machinery::Open(loop, std::move(plan)));
  NodeService& node = machinery->Node();

  cluster::Fleet fleet(loop, directory, *state, nullptr, &machinery->GetReporter(),
                       settings.cluster);
  cluster::Quotas quotas(fleet);
  cluster::NodeAllowance allowance(fleet, quotas, machinery->GetReporter());
  node.Obey(allowance);
  const native::Administration administration{
      keys, fleet, quotas,
      [&](Caller caller) { return machinery->HasBelongings(std::move(caller)); },
      [&](Caller caller) { return HasTraces(node, std::move(caller)); }};
  const native::Services services = machinery->ServicesWith(administration);
  const Authenticator authenticate = [&](const http::Request& request, std::string key) {
    return AuthenticateAnybody(settings, keys, node, request, std::move(key));
  };
  const auto native = MakeNativeApi(services, authenticate, settings.server);
  const auto metrics = MakeMetricsApi("serve", token, settings.server, *native);
  const auto fusion = MakeFusionApi(services.calls, authenticate, settings.server, *metrics);
  const auto api =
      e2b::MakeApi({loop, node, services.images, services.builder, node.Name(), settings}, node,
                   authenticate, *fusion);
  if (!api) Exit(Fail(api.error()));  // Running tasks refer to all the above.
  const auto front = console::MakeFront(settings.server, **api);

  Lifetime lifetime(loop);
  // On a full disk it must still serve, so that sandboxes can be stopped.
  const cluster::JoinCheck none;
  log::IfFailed("list this node",
                co_await cluster::Enrol(directory, node.Name(), server.Address(), false, none));
  lifetime.DependOn("accept connections", server.Serve(*front, tls));
  const Result<> outcome = co_await lifetime.Announce(settings, server.Address());
  log::IfFailed("close", co_await machinery->Close());
  Exit(outcome);
}

}  // namespace

Result<> Serve(const Settings& settings) {
  if (settings.cluster.etcd.empty()) return RunOnThisHost(settings, RunAlone);
  return Fail(
      Code::kInvalidArgument,
      "cluster.etcd is set, and 'dsec serve' runs alone: use 'dsec node' and 'dsec gateway'");
}

}  // namespace dsec::cli
