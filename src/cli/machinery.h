#pragma once

#include <memory>

#include "api/native/services.h"
#include "base/fd.h"
#include "cluster/report.h"
#include "model/settings.h"
#include "model/state_store.h"
#include "node/node.h"
#include "store/store.h"

namespace dsec::cli {

// All that runs sandboxes on this host, for `dsec serve` and `dsec node`.
class Machinery {
 public:
  struct Plan {
    const Settings& settings;
    StateStore& state;    // What a cluster shares.
    std::string address;  // At which workers find the API.
    Fd host_mounts;
    bool clustered = false;
  };

  static Task<std::unique_ptr<Machinery>> Open(Loop& loop, Plan plan);
  virtual ~Machinery() = default;

  virtual NodeService& Node() = 0;
  virtual StateStore& OwnRecords() = 0;
  virtual const store::Store& SharedStore() const = 0;
  virtual cluster::Reporter& GetReporter() = 0;
  virtual native::Services ServicesWith(const native::Administration& administration) = 0;
  // As Administration has it.
  virtual Task<bool> HasBelongings(Caller caller) = 0;
  // Before the process ends. The sandboxes live on.
  virtual Task<> Close() = 0;
};

// Claims the data directory and enters a mount namespace of its own, and then runs `role` with the
// settings and the host's namespace.
using HostRole = Task<> (*)(Loop& loop, Settings settings, Fd host_mounts);
Result<> RunOnThisHost(const Settings& settings, HostRole role);

}  // namespace dsec::cli
