#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "egress/rule.h"
#include "model/settings.h"

// Who may connect to what. Nothing here touches the network.
namespace dsec::egress {

struct Proxy {
  static Result<Proxy> Parse(std::string_view url);

  Target target;
  std::string credentials;  // In Base64; empty for none.
};

// What the operator decided, for all of a node's sandboxes.
struct Charter {
  struct Service {
    std::vector<Rule> hosts;
    std::optional<Target> address;
  };

  static Result<Charter> From(const NetworkSettings& network,
                              const std::map<std::string, NetworkService>& services,
                              int control_port);
  // One entry of network.open.
  static Result<Rule> ParseOpening(std::string_view text);

  // Why nobody, or with `by_service` not even a service, may connect there. Empty if one may.
  // `own` are the node's addresses.
  std::string_view Objection(const Endpoint& endpoint, bool by_service,
                             const std::vector<Address>& own) const;

  std::vector<Rule> open;
  std::map<std::string, Service> services;
  std::optional<Proxy> proxy;
  int control_port = 0;
  int64_t max_connections = 0;
  double connect_timeout = 0;
};

// Outside the ranges that are closed by default.
bool IsPublic(const Address& address);

// One sandbox's rules.
class Policy {
 public:
  // How a connection is allowed.
  struct Permit {
    bool by_service = false;
    std::optional<Target> instead;  // Where the service is.
    // The rule left the sandbox no choice of them.
    bool one_host = false;
    bool one_port = false;
    bool to_api = false;  // A worker's way to the server, which no other rule can open.
  };

  // Refuses, by name, a rule that is malformed or could allow nothing.
  static Result<> Check(const std::vector<std::string>& rules, const Charter& charter);
  // A rule that the charter no longer supports allows nothing.
  Policy(const std::vector<std::string>& rules, std::shared_ptr<const Charter> charter);

  bool Knows(std::string_view name) const;
  std::optional<Permit> PermitFor(const Target& target) const;
  const std::shared_ptr<const Charter>& GetCharter() const { return charter_; }

 private:
  std::shared_ptr<const Charter> charter_;
  std::vector<std::pair<Rule, Permit>> rules_;  // Those of services first.
};

}  // namespace dsec::egress
