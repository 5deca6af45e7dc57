#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cluster/claims.h"

namespace dsec::cluster {

using JoinCheck = std::function<Result<>(const View&)>;

// Makes a node a member at that address, unless it is one. One that was lost comes back, so its
// sandboxes must have ended. `check` sees the revision that it would join.
Task<> Enrol(Directory& directory, std::string name, std::string address, bool pending,
             const JoinCheck& check);

// Whether a failure to join needs the operator, and not another try.
inline bool IsMisconfiguration(const Error& error) {
  return Describe(error.code).fault == Fault::kCaller;
}

// Keeps a node in its cluster.
class Membership {
 public:
  struct Parts {
    Fleet& fleet;
    StateStore& etcd;
    Reporter& reporter;
    Claims& claims;
    std::string address;
    double lease_ttl = 0;
    // Given the members' names, fails unless the node uses their store. Blocks.
    std::function<Result<>(const std::vector<std::string>&)> check_store;
  };

  explicit Membership(Parts parts) : parts_(std::move(parts)) {}

  // Joins if need be, and reports under the lease.
  Task<> Renew();
  // Repeats that every second, and returns only on a misconfiguration.
  Task<> Keep();
  // The same for the node's claims, so that creates seldom wait for them. Never returns.
  Task<> KeepGathering();

 private:
  Task<> Join();
  Task<> CheckName(const Member& known);

  Parts parts_;
  bool checked_ = false;
  Workers checker_{1};
};

}  // namespace dsec::cluster
