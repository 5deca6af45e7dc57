#pragma once

#include <boost/json/object.hpp>
#include <functional>
#include <string>
#include <vector>

#include "cluster/fleet.h"

// A gateway's own requests to the nodes' API.
namespace dsec::gateway {

struct Inquiry {
  const Caller& caller;
  std::string method;
  std::string target;
  std::string body;
  double patience = kForever;  // For a node's silence, if that is to be less than usual.
};
using Answers = std::vector<boost::json::object>;

// Of a stream of lines, it returns the last.
Task<boost::json::object> Inquire(std::shared_ptr<cluster::Peer> peer, const Inquiry& inquiry);
Task<boost::json::object> Inquire(cluster::Peer& peer, http::Trip& trip, const Inquiry& inquiry);

// Asks all nodes that are not lost, and waits for all. One failure fails it. With `in_part`,
// that of a node without a lease does so only if no other has answered.
Task<Answers> InquireOfAll(cluster::Fleet& fleet, const Inquiry& inquiry, bool in_part = false);

// The nodes that gave no answer, and why the last did not.
struct Absence {
  boost::json::array nodes;
  Error failure{Code::kUnavailable, "the cluster has no node"};
};
using Taker = std::function<void(boost::json::value answer)>;
// For what people look at when something is wrong. It hands on each answer as it comes, and has
// little patience with a node that is in doubt.
Task<Absence> InquireOfThoseWhoAnswer(cluster::Fleet& fleet, const Inquiry& inquiry,
                                      const Taker& take);

}  // namespace dsec::gateway
