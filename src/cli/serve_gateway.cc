#include "api/console/front.h"
#include "api/fusion/api.h"
#include "api/gateway/e2b_front.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/monitoring.h"
#include "cli/role.h"
#include "cli/server_commands.h"
#include "cluster/etcd_store.h"

namespace dsec::cli {
namespace {

Task<Caller> AuthenticateClient(const ServerSettings& settings, gateway::Gateway& gateway,
                                const http::Request& request, std::string key) {
  DSEC_CO_TRY(CheckEncrypted(settings, request));
  co_return co_await gateway.Authenticate(std::move(key));
}

Task<> AwaitEtcd(const Settings& settings, cluster::Keys& keys, cluster::Fleet& fleet,
                 const Lifetime& lifetime) {
  constexpr int kTriesForEachWarning = 30;
  const bool chosen = !settings.cluster.admin_key_file.empty();
  for (int tries = 0; !lifetime.IsOver(); ++tries) {
    Result<> ready = co_await keys.EnsureAdminKey(AdminKeyFile(settings), chosen);
    if (ready) ready = co_await fleet.ReadReports();
    if (ready || !Describe(ready.error().code).retryable) co_return ready;
    if (tries % kTriesForEachWarning == 0)
      log::Warning("waiting_for_etcd", {{"error", ready.error().message}});
    co_await Sleep(0.5);
  }
  co_return Ok();
}

// Returns only if the gateway cannot start.
Task<> RunGateway(Loop& loop, const Settings& settings) {
  DSEC_CO_LET(const std::string secret, ReadSecret(settings.cluster));
  DSEC_CO_LET(const auto etcd, OpenEtcdStore(loop, settings.cluster));
  DSEC_CO_LET(const auto tls, ServerTls(settings.server));
  DSEC_CO_LET(const auto peer_tls, http::Tls::ForPeer(secret));
  const std::string& dir = settings.server.data_dir;
  DSEC_CO_TRY(MakeDirs(AT_FDCWD, ParentOf(dir), 0755));
  DSEC_CO_TRY(MakeDir(AT_FDCWD, dir, 0700));
  DSEC_CO_TRY(RemoveTree(AT_FDCWD, dir + "/url"));
  DSEC_CO_LET(const std::string token, ReadMetricsToken(settings.server));

  cluster::Directory directory(*etcd);
  cluster::Keys keys(directory);
  cluster::Fleet fleet(loop, directory, *etcd, peer_tls, nullptr, settings.cluster);
  cluster::Quotas quotas(fleet);
  gateway::Gateway gateway(fleet, keys, quotas);
  const Authenticator authenticate =
      std::bind_front(AuthenticateClient, std::cref(settings.server), std::ref(gateway));
  const auto native = MakeNativeApi(std::bind_front(&gateway::Gateway::Serve, &gateway),
                                    gateway.GetAdministration(), authenticate, settings.server);
  const auto metrics = MakeMetricsApi("gateway", token, settings.server, *native);
  OfferClusterFigures(fleet, true);
  const auto fusion = MakeFusionApi(std::bind_front(&gateway::Gateway::RelayToAny, &gateway),
                                    authenticate, *metrics);

  const auto api = gateway::MakeE2bFront(gateway, authenticate, settings.server, *fusion);
  const auto front = console::MakeFront(settings.server, *api);

  Lifetime lifetime(loop);
  const Result<> ready = co_await AwaitEtcd(settings, keys, fleet, lifetime);
  if (!ready) Exit(ready);
  // Only now, so that clients are refused and go to another gateway, and do not wait for this one.
  Result<http::Server> server = http::Server::Listen(loop, HttpOptions(settings.server));
  if (!server) Exit(Fail(server.error()));
  lifetime.DependOn("accept connections", server->Serve(*front, tls));
  lifetime.DependOn("watch the cluster", fleet.Watch());
  const Result<> outcome = co_await lifetime.Announce(settings, server->Address());
  Exit(outcome);
}

}  // namespace

Result<> ServeGateway(const Settings& settings) {
  DSEC_TRY(PrepareToServe(settings));
  Loop loop;
  return loop.Run(RunGateway(loop, settings));
}

}  // namespace dsec::cli
