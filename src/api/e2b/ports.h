#pragma once

#include <map>
#include <memory>

#include "api/e2b/parts.h"

namespace dsec::e2b {

// Ports are open to anybody, who must not take up every turn among the server's requests.
class Strangers {
 public:
  explicit Strangers(const ServerSettings& settings)
      : most_(std::max<int64_t>(settings.max_requests / 4, 1)) {}

  // The request counts for as long as the result is held. A sandbox gets half of all places.
  Result<std::shared_ptr<void>> Admit(const std::string& sandbox);

 private:
  int64_t most_;
  int64_t count_ = 0;
  std::map<std::string, int64_t> counts_;
};

// Passes a request to a server in the sandbox, if the sandbox is public or the request has a token.
Task<> ServePort(http::Exchange& exchange, const Parts& parts, Strangers& strangers, SandboxRef box,
                 int port);

}  // namespace dsec::e2b
