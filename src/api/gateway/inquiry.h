#pragma once

#include <boost/json/object.hpp>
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

}  // namespace dsec::gateway
