#pragma once

#include <array>
#include <map>
#include <memory>
#include <string>

#include "api/e2b/rpc.h"

namespace dsec::e2b {

// The service process.Process.
class Processes {
 public:
  Task<> Serve(Rpc& rpc, std::string_view method);

 private:
  // What the guest does not keep of a process. A restart of the server forgets it: a listing then
  // asks the journal, and a reconnection gets the output from its start.
  struct Memo {
    Json config;
    std::array<int64_t, 2> delivered{};  // By stream.
    int64_t serial = 0;
    bool ended = false;  // A client has been told so.
    bool gap = false;    // The same for output that was dropped. The next one goes past it.
  };

  Task<> Start(Rpc& rpc, const boost::json::object& request);
  Task<> Reconnect(Rpc& rpc, const boost::json::object& request);
  Task<> List(Rpc& rpc);
  Task<> Follow(Rpc& rpc, ProcessInfo process);
  // `config` may be empty, and does not replace one that is known.
  std::shared_ptr<Memo> Remember(const std::string& key, Json config);
  void Forget(const std::string& key);

  std::map<std::string, std::shared_ptr<Memo>> memos_;  // By sandbox and process.
  std::map<int64_t, std::string> keys_by_age_;
  size_t memo_bytes_ = 0;
  int64_t serial_ = 0;
};

}  // namespace dsec::e2b
