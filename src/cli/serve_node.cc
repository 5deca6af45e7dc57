#include "api/e2b/api.h"
#include "api/fusion/api.h"
#include "api/gateway/gateway.h"
#include "base/log.h"
#include "cli/machinery.h"
#include "cli/monitoring.h"
#include "cli/role.h"
#include "cli/server_commands.h"
#include "cluster/door.h"
#include "cluster/etcd_store.h"
#include "cluster/membership.h"
#include "cluster/protocol.h"
#include "http/addresses.h"

namespace dsec::cli {
namespace {

Result<std::string> AdvertisedAddress(const ClusterSettings& settings,
                                      const std::string& listening) {
  if (!settings.advertise.empty()) return settings.advertise;
  if (const std::string host = http::HostOf(listening); host != "0.0.0.0" && host != "::")
    return listening;
  DSEC_LET(const std::string etcd, EtcdAddress(settings.etcd.front()));
  const Result<std::string> own = http::SourceFor(etcd);
  if (!own) return Fail("cannot tell this node's address; give it with --advertise", own.error());
  return *own + listening.substr(listening.rfind(':'));
}

// A gateway has checked the key, and says whose it is.
Task<Caller> BelievePeer(const http::Request& /*request*/, std::string claim) {
  co_return cluster::DecodeCaller(claim);
}

Task<Caller> AuthenticateWorker(LocalNode& node, std::string key) {
  if (std::optional<Caller> worker = node.FindWorker(key)) co_return std::move(*worker);
  co_return Fail(Code::kUnauthenticated,
                 "this is a node, which takes only the keys of its live workers: use a gateway");
}

Task<std::string> CreateForPeer(SandboxService& sandboxes, const ServerSettings& settings,
                                cluster::Door::Order order) {
  TextSource text(std::move(order.json));
  const native::JsonBody body{text, std::nullopt, settings};
  DSEC_CO_LET(SandboxSpec spec, co_await native::ReadSandboxSpec(body));
  spec.op_id = std::move(order.op_id);
  spec.may_queue = order.may_queue;
  spec.clearance.emplace(std::move(order.clearance));
  DSEC_CO_LET(const SandboxInfo made, co_await sandboxes.Create(order.caller, std::move(spec)));
  co_return native::Encode(made).text;
}

// Returns only if the node cannot start.
Task<> RunNode(Loop& loop, Settings settings, Fd host_mounts) {
  DSEC_CO_LET(const std::string secret, ReadSecret(settings.cluster));
  DSEC_CO_LET(const std::string token, ReadMetricsToken(settings.server));
  DSEC_CO_LET(const auto etcd, OpenEtcdStore(loop, settings.cluster));
  DSEC_CO_LET(http::Server server, http::Server::Listen(loop, HttpOptions(settings.server)));
  DSEC_CO_LET(const std::string address, AdvertisedAddress(settings.cluster, server.Address()));
  Machinery::Plan plan{settings, *etcd, server.Address(), std::move(host_mounts), true};
  DSEC_CO_LET(const auto machinery, co_await Machinery::Open(loop, std::move(plan)));
  NodeService& node = machinery->Node();
  cluster::Reporter& reporter = machinery->GetReporter();
  DSEC_CO_LET(const auto tls, ServerTls(settings.server, secret, node.Name()));
  DSEC_CO_LET(const auto peer_tls, http::Tls::ForPeer(secret));

  cluster::Directory directory(*etcd);
  cluster::Keys keys(directory);
  cluster::Fleet fleet(loop, directory, *etcd, peer_tls, &reporter, settings.cluster);
  cluster::Quotas quotas(fleet);
  cluster::NodeAllowance allowance(fleet, quotas, reporter);
  node.Obey(allowance);
  cluster::Claims claims(fleet, machinery->OwnRecords(), node.Name(), settings.cluster.keep_claims);

  // To its workers the node is a gateway, so that they drive sandboxes on every node.
  gateway::Gateway gateway(fleet, keys, quotas);
  const native::Services services = machinery->ServicesWith(gateway.GetAdministration());
  const auto for_workers = MakeNativeApi(
      std::bind_front(&gateway::Gateway::Serve, &gateway), services.administration,
      [&](const http::Request&, std::string key) {
        return AuthenticateWorker(node, std::move(key));
      },
      settings.server);
  const auto native = MakeNativeApi(services, BelievePeer, settings.server);
  const auto fusion = MakeFusionApi(services.calls, BelievePeer, settings.server, *native);
  const auto for_peers =
      e2b::MakeApi({loop, node, services.images, services.builder, node.Name(), settings}, node,
                   nullptr, *fusion);
  if (!for_peers) Exit(Fail(for_peers.error()));  // Running tasks refer to all the above.
  const auto for_others = MakeMetricsApi("node", token, settings.server, *for_workers);
  OfferClusterFigures(fleet, false);
  cluster::Door door(directory, claims, reporter,
                     std::bind_front(CreateForPeer, std::ref(node), std::cref(settings.server)),
                     **for_peers, *for_others);
  cluster::Membership membership(
      {fleet, *etcd, reporter, claims, address, settings.cluster.lease_ttl,
       std::bind_front(store::CheckSharedWith, machinery->SharedStore(), node.Name())});

  Lifetime lifetime(loop);
  lifetime.DependOn("accept connections", server.Serve(door, tls));
  // Without etcd it still serves the sandboxes that it has.
  Result<> outcome = co_await membership.Renew();
  if (outcome || !cluster::IsMisconfiguration(outcome.error())) {
    log::IfFailed("join the cluster", outcome);
    lifetime.DependOn("keep the lease", membership.Keep());
    lifetime.DependOn("gather claims", membership.KeepGathering());
    lifetime.DependOn("watch the cluster", fleet.Watch());
    outcome = co_await lifetime.Announce(settings, server.Address());
  }
  log::IfFailed("close", co_await machinery->Close());
  Exit(outcome);
}

}  // namespace

Result<> ServeNode(const Settings& settings) { return RunOnThisHost(settings, RunNode); }

}  // namespace dsec::cli
