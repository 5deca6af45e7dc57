#pragma once

#include <memory>
#include <string>

#include "api/native/routes.h"
#include "cluster/dispatcher.h"
#include "cluster/keys.h"

namespace dsec::gateway {

// Serves the API by asking nodes. It keeps nothing about any sandbox.
class Gateway {
 public:
  // All must outlive it.
  Gateway(cluster::Fleet& fleet, cluster::Keys& keys, cluster::Quotas& quotas);

  const native::Administration& GetAdministration() const { return administration_; }
  // Knows workers' keys too.
  Task<Caller> Authenticate(std::string key);
  Task<> Serve(const native::Route& route, native::Call& call);
  // For another dialect's request that any node can serve.
  Task<> RelayToAny(http::Exchange& exchange, Caller caller, std::string target);

  // A connection to a node, which counts as busy while this is held.
  struct Booking {
    std::shared_ptr<cluster::Peer> peer;
    cluster::Tally counted;
    http::Client::Loan trip;
  };

  // With `backend`, one that takes new work and has it. Without, any that answers.
  Task<Booking> Book(std::optional<std::string> backend);
  // Returns the sandbox as JSON. `json` is the body of a native create that says the same.
  Task<std::string> Place(http::Exchange& exchange, const Caller& caller, const SandboxSpec& spec,
                          std::string_view json);

 private:
  Task<> Create(native::Call& call);
  Task<> CreateMany(native::Call& call);
  Task<Json> CreateAs(native::Call& call, const SandboxSpec& spec, std::string_view json);
  Task<> Stop(const Caller& caller, std::string id);
  Task<> RelayToHost(const native::Route& route, native::Call& call);
  Task<> RelayCall(const native::Route& route, native::Call& call);

  Task<bool> HasBelongings(Caller caller);
  Task<bool> HasTraces(Caller caller);

  cluster::Fleet& fleet_;
  cluster::Dispatcher dispatcher_;
  native::Administration administration_;
};

}  // namespace dsec::gateway
