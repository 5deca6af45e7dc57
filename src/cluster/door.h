#pragma once

#include <functional>
#include <string>

#include "cluster/claims.h"
#include "http/handler.h"

namespace dsec::cluster {

// A node's port. It answers the cluster's own messages, passes a peer's other requests to one
// handler, and anybody else's to another.
class Door : public http::Handler {
 public:
  struct Order {
    Caller caller;
    std::string op_id;
    std::string json;
    bool may_queue = false;
    Result<> clearance;
  };
  // Returns the sandbox as JSON.
  using Creator = std::function<Task<std::string>(Order order)>;

  // All that is passed by reference must outlive it.
  Door(Directory& directory, Claims& claims, Reporter& reporter, Creator create,
       http::Handler& for_peers, http::Handler& for_others);

  Task<> Handle(http::Exchange& exchange) override;
  http::Response Refuse(const http::Request& request, const Error& error) override;
  bool IsUrgent(const http::Request& request) const override;
  bool Relieves(const http::Request& request) const override;

 private:
  http::Handler& HandlerOf(const http::Request& request) const;
  Task<> Converse(http::Exchange& exchange);
  Task<Message> Answer(const Message& question);
  Task<Message> Decide(const Message& question);
  Task<Message> Create(const Message& question);
  Task<bool> Start(Order order, std::string key, Result<std::string>& sandbox);

  Directory& directory_;
  Claims& claims_;
  Reporter& reporter_;
  Creator create_;
  http::Handler& for_peers_;
  http::Handler& for_others_;
};

}  // namespace dsec::cluster
