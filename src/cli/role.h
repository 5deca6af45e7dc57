#pragma once

#include <string>

#include "api/native/api.h"
#include "base/loop.h"
#include "model/settings.h"

// What `dsec serve`, `dsec node` and `dsec gateway` share.
namespace dsec::cli {

// Before any thread has started.
Result<> PrepareToServe(const Settings& settings);

// Null if the role needs none. `secret` and `name` are a node's.
Result<std::shared_ptr<const http::Tls>> ServerTls(const ServerSettings& settings,
                                                   const std::string& secret = "",
                                                   const std::string& name = "");
Result<std::string> ReadSecret(const ClusterSettings& settings);
// Fails if the request came without the TLS that the settings ask of clients.
Result<> CheckEncrypted(const ServerSettings& settings, const http::Request& request);
std::string AdminKeyFile(const Settings& settings);

// The reason for a server to end: a signal, or the failure of something that it needs.
class Lifetime {
 public:
  // Catches signals once the caller has yielded.
  explicit Lifetime(Loop& loop);

  // The server ends when `task` does.
  void DependOn(const char* name, Task<> task);
  bool IsOver() const { return outcome_.has_value(); }
  // Tells the world where the server is, and waits for its end.
  Task<> Announce(const Settings& settings, const std::string& address);

 private:
  Task<> EndAfter(Task<> task);

  Loop& loop_;
  std::optional<Result<>> outcome_;
  Condition ended_;
};

// Requests in flight end as in a crash, which clients and sandboxes are built to ride out.
[[noreturn]] void Exit(const Result<>& outcome);

}  // namespace dsec::cli
