#pragma once

#include "node/sandbox.h"

namespace dsec::node {

// Keeps Admission informed of what sandboxes use, stores what it learns, and takes memory back:
// cold pages a little at a time, and all of idle sandboxes' when the node runs short.
class Steward {
 public:
  explicit Steward(Host& host) : host_(host) {}

  // Once, before any sandbox is admitted.
  Task<> Recover();
  // For ever.
  Task<> Run();
  Task<> StoreForecasts();

 private:
  Task<> Sample();
  Task<> Relieve();
  Task<> Cool();

  Host& host_;
  bool relieving_ = false;
  bool cooling_ = false;
};

}  // namespace dsec::node
