#pragma once

#include "node/sandboxes.h"

namespace dsec::node {

// SandboxService::PackDiff.
class Packer {
 public:
  Packer(Sandboxes& sandboxes, ImageService& images, StateStore& store)
      : sandboxes_(sandboxes), images_(images), store_(store) {}

  Task<ImageInfo> PackDiff(SandboxRef ref, std::string op_id, std::string name);

 private:
  Task<ImageInfo> Pack(Use box, Caller caller, std::string name);
  Task<> Store(const StateStore::Key& key, const Packed& packed);
  // Moves the name to an image that has been made, and records that.
  Task<ImageInfo> Conclude(SandboxRef ref, std::string op_id, Packed packed);

  Sandboxes& sandboxes_;
  ImageService& images_;
  StateStore& store_;
  Turns packing_;
};

}  // namespace dsec::node
