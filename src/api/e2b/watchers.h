#pragma once

#include <map>
#include <memory>
#include <string>

#include "api/e2b/rpc.h"
#include "model/local_node.h"

namespace dsec::e2b {

// The methods of filesystem.Filesystem that watch a directory, as a stream or by polling.
class Watchers {
 public:
  explicit Watchers(const LocalNode& node) : node_(node) {}

  static bool Serves(std::string_view method) {
    return method.find("Watch") != std::string_view::npos;
  }
  Task<> Serve(Rpc& rpc, std::string_view method);

 private:
  struct Watcher {
    std::unique_ptr<FileEventSource> events;
    Gate reading{"the watcher", 1, INT64_MAX};
  };

  Task<> Create(Rpc& rpc, const boost::json::object& request);

  const LocalNode& node_;
  // By sandbox and id. They end with the server.
  std::map<std::string, std::map<std::string, std::shared_ptr<Watcher>>> watchers_;
};

}  // namespace dsec::e2b
