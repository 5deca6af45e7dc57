#pragma once

#include "node/recording.h"
#include "node/sandboxes.h"

namespace dsec::node {

// SandboxService::Verify.
class Verifier {
 public:
  Verifier(Sandboxes& sandboxes, ImageService& images) : sandboxes_(sandboxes), images_(images) {}

  Task<Verdict> Verify(SandboxRef ref, VerifySpec spec, ByteSource& tests);

 private:
  Task<Verdict> Examine(Use box, Caller caller, const VerifySpec& spec, HashedSource& tests);

  Sandboxes& sandboxes_;
  ImageService& images_;
  Turns verifying_;
};

}  // namespace dsec::node
