#pragma once

#include <random>
#include <string>

#include "cluster/peer.h"

namespace dsec::cluster {

// From 0 to 1: the largest share that it uses of its places, its memory and its CPUs.
double Fullness(const Peer& peer);

// Chooses nodes. It looks at a few at random, so that gateways with the same stale reports do not
// all choose the same one.
class Placement {
 public:
  explicit Placement(uint64_t seed) : random_(seed) {}

  // Those that may be given the sandbox. Fails as kUnsupported if none ever could.
  static Result<Peers> Candidates(const Peers& present, const SandboxSpec& spec);

  // Of candidates, which must not be empty.
  std::shared_ptr<Peer> ForSandbox(Peers candidates, const std::string& project,
                                   const SandboxSpec& spec);
  // For a call, a build or an import.
  std::shared_ptr<Peer> ForWork(Peers candidates);

 private:
  // Leaves out overflow nodes while another has room, and brings a sample to the front. Returns
  // its size.
  size_t Sample(Peers& candidates);

  std::mt19937_64 random_;
};

}  // namespace dsec::cluster
