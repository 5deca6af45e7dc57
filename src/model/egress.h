#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/result.h"
#include "model/event.h"

namespace dsec {

// A sandbox's own address once it has network rules, at which its names are answered.
inline constexpr std::string_view kSandboxAddress = "198.18.0.1";

// The built-in service by which a worker reaches the API. No caller may ask for it.
inline constexpr std::string_view kApiRule = "service:dsec";
inline constexpr std::string_view kApiHost = "dsec.internal";

// A node's one way out of network namespaces. Each is known by an id. Safe from any thread; all but
// Check, LostAt and CheckDuring block.
class Egress {
 public:
  virtual ~Egress() = default;

  // Refuses, by name, a rule that is malformed or could allow nothing.
  virtual Result<> Check(const std::vector<std::string>& rules) const = 0;
  // Replaces the rules. When it returns, connections that they do not allow have ended.
  virtual Result<> Apply(const std::string& id, int network_namespace,
                         const std::vector<std::string>& rules) = 0;
  // Those since the last call. With `forget`, the namespace loses its way out.
  virtual Result<SecurityEvents> Events(const std::string& id, bool forget) = 0;
  // Forgets all other ids, which an earlier server left.
  virtual Result<> KeepOnly(const std::set<std::string>& ids) = 0;

  // When the relay was last seen to have died, on the steady clock; 0 for never. What was applied
  // before then must be applied again.
  virtual double LostAt() = 0;
  // Fails if a connection failed between these times, on the steady clock, through the fault of the
  // node, its proxy or a service.
  virtual Result<> CheckDuring(const std::string& id, double begin, double end) = 0;
  // Ends the relay if nothing uses it.
  virtual Result<> Close() = 0;
};

}  // namespace dsec
