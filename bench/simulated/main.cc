// SIMULATED nodes, for measuring a real gateway at a scale that one machine cannot run.
//
// Each has a real node's port, TLS, lease, reports and claims. It starts nothing: a create only
// counts a sandbox, and answers with what a real one would.
//
//     dsec-simulated-nodes COUNT ETCD_URL SECRET_FILE FOLDER

#include <fmt/format.h>
#include <sys/resource.h>

#include <csignal>
#include <deque>
#include <unordered_set>

#include "api/native/encode.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "cluster/door.h"
#include "cluster/etcd_store.h"
#include "cluster/membership.h"
#include "cluster/sqlite_store.h"
#include "http/server.h"

namespace dsec {
namespace {

class NoApi : public http::Handler {
 public:
  Task<> Handle(http::Exchange& /*exchange*/) override {
    co_return Fail(Code::kUnsupported, "a simulated node only takes creates");
  }
  http::Response Refuse(const http::Request& /*request*/, const Error& error) override {
    return {.status = Describe(error.code).http_status, .body = error.message};
  }
  bool IsUrgent(const http::Request& /*request*/) const override { return false; }
};

class SimulatedNode : public LocalNode {
 public:
  SimulatedNode(int64_t number, const Settings& settings)
      : name_(fmt::format("n{:06x}", number)), reporter_(*this, {"container"}, settings) {}

  // The nodes share one copy of the directory, which real ones would each keep.
  Task<> Start(Loop& loop, cluster::Fleet& fleet, const Settings& settings, std::string secret) {
    const std::string file = fmt::format("{}/{}.db", settings.server.data_dir, name_);
    DSEC_CO_LET(records_, OpenSqliteStore(file, Durability::kProcessCrash));
    DSEC_CO_LET(etcd_, OpenEtcdStore(loop, settings.cluster));
    DSEC_CO_LET(const auto tls, http::Tls::ForServer({}, std::move(secret), name_));
    DSEC_CO_LET(http::Server listening, http::Server::Listen(loop, {}));
    http::Server& server = server_.emplace(std::move(listening));
    cluster::Claims& claims =
        claims_.emplace(fleet, *records_, name_, settings.cluster.keep_claims);
    cluster::Door& door = door_.emplace(fleet.GetDirectory(), claims, reporter_,
                                        std::bind_front(&SimulatedNode::Create, this), api_, api_);
    cluster::Membership& membership = membership_.emplace(cluster::Membership::Parts{
        fleet, *etcd_, reporter_, claims, server.Address(), settings.cluster.lease_ttl,
        [](const std::vector<std::string>&) { return Ok(); }});
    loop.Start("accept connections", server.Serve(door, tls));
    DSEC_CO_TRY(co_await membership.Renew());
    loop.Start("keep the lease", membership.Keep());
    co_return Ok();
  }

  Task<> Gather() { return claims_.value().Gather(); }

  const std::string& Name() const override { return name_; }
  Limits Capacity() const override { return {192, 1536 << 10, 30 << 20}; }
  NodeLoad Load() override { return {.sandboxes = std::ssize(keys_)}; }
  const Holdings& Held() const override { return held_; }
  std::string ProjectOf(const std::string& /*id*/) const override { return ""; }
  std::vector<std::string> LiveIds() const override { return {}; }
  std::optional<Caller> FindWorker(std::string_view /*key*/) override { return std::nullopt; }
  Task<> Lose(std::string /*id*/, std::string /*reason*/) override {
    co_return Fail(Code::kConflict, "a simulated node was declared lost");
  }

 private:
  Task<std::string> Create(cluster::Door::Order order) {
    const std::string key = CreateKey(order.caller, order.op_id);
    if (!keys_.contains(key)) DSEC_CO_TRY(order.clearance);
    const SandboxInfo info{.id = name_ + key,
                           .node = name_,
                           .project = order.caller.project,
                           .image = "base",
                           .image_digest = "sha256:" + std::string(64, '0'),
                           .backend = "container",
                           .qos = "best_effort",
                           .stop_after = SandboxSettings().stop_after,
                           .created_at = WallTime()};
    if (keys_.insert(key).second) held_[info.project].Add(Holding::Of(info.limits));
    reporter_.NoteStart(info.project, {.image = info.image});
    co_return native::Encode(info).text;
  }

  std::string name_;
  std::unordered_set<std::string> keys_;
  Holdings held_;
  cluster::Reporter reporter_;
  NoApi api_;
  std::unique_ptr<StateStore> records_;
  std::unique_ptr<StateStore> etcd_;
  std::optional<http::Server> server_;
  std::optional<cluster::Claims> claims_;
  std::optional<cluster::Door> door_;
  std::optional<cluster::Membership> membership_;
};

Task<> Simulate(Loop& loop, int64_t count, const Settings& settings) {
  DSEC_CO_LET(const std::string text, ReadFile(AT_FDCWD, settings.cluster.secret_file));
  const std::string secret(Trim(text));
  DSEC_CO_LET(const auto tls, http::Tls::ForPeer(secret));
  DSEC_CO_LET(const auto etcd, OpenEtcdStore(loop, settings.cluster));
  cluster::Directory directory(*etcd);
  cluster::Fleet fleet(loop, directory, *etcd, tls, nullptr, settings.cluster);
  std::deque<SimulatedNode> nodes;
  Result<> outcome;
  while (outcome && std::ssize(nodes) < count) {
    outcome = co_await nodes.emplace_back(std::ssize(nodes), settings)
                  .Start(loop, fleet, settings, secret);
  }
  for (SimulatedNode& node : nodes) {
    // Until a gateway has admitted them all.
    while (outcome && std::ssize(fleet.Present()) < count) {
      co_await Sleep(0.2);
      outcome = co_await directory.Refresh();
    }
    if (outcome) outcome = co_await node.Gather();
  }
  if (outcome) outcome = WriteAll(STDOUT_FILENO, "ready\n");
  if (outcome) outcome = co_await WaitForTermination();
  log::IfFailed("simulate nodes", outcome);
  std::_Exit(outcome ? 0 : 1);  // Their Tasks still refer to all of this.
}

Result<> Main(const std::vector<std::string>& words) {
  if (words.size() != 5 || ParseInt(words[1]) < 1) {
    return Fail(Code::kInvalidArgument, "give COUNT ETCD_URL SECRET_FILE FOLDER");
  }
  std::signal(SIGPIPE, SIG_IGN);
  DSEC_TRY(log::SetLevel("warning"));
  rlimit descriptors{};
  DSEC_TRY(Sys(getrlimit(RLIMIT_NOFILE, &descriptors), "read the descriptor limit"));
  descriptors.rlim_cur = descriptors.rlim_max;
  DSEC_TRY(Sys(setrlimit(RLIMIT_NOFILE, &descriptors), "raise the descriptor limit"));
  Settings settings;
  settings.cluster.etcd = {words[2]};
  settings.cluster.secret_file = words[3];
  settings.server.data_dir = words[4];
  Loop loop;
  return loop.Run(Simulate(loop, ParseInt(words[1]).value_or(0), settings));
}

}  // namespace
}  // namespace dsec

int main(int argc, char** argv) {
  const dsec::Result<> outcome = dsec::Main({argv, argv + argc});
  dsec::log::IfFailed("simulate nodes", outcome);
  return outcome ? 0 : 1;
}
