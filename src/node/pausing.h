#pragma once

#include <functional>

#include "node/sandbox.h"

// A sandbox is recorded as paused before it is frozen, and until after it is thawed. So whatever a
// crash leaves frozen, the next server knows to thaw. A resume that cannot be recorded, as on a
// full disk, goes ahead and marks the journal instead, until the next pause.
namespace dsec::node {

// Freezes it, and leaves its memory alone. Does nothing unless it is still `wanted`, if given, when
// its turn comes. Succeeds on one that is paused.
Task<> Pause(std::shared_ptr<Sandbox> box, Pauser pauser, std::function<bool()> wanted);
// Likewise. Succeeds on one that runs.
Task<> Resume(std::shared_ptr<Sandbox> box, std::function<bool()> wanted);

inline Task<> Pause(std::shared_ptr<Sandbox> box, Pauser pauser) {
  return Pause(std::move(box), pauser, {});
}
inline Task<> Resume(std::shared_ptr<Sandbox> box) { return Resume(std::move(box), {}); }

Task<PauseReport> PauseAndReclaim(std::shared_ptr<Sandbox> box);
// For one that an earlier server left, whose record may have missed a resume.
void RecoverResume(Sandbox& box);
// For one that was found paused, which an earlier server may not have finished with.
Task<> CompletePause(std::shared_ptr<Sandbox> box);

}  // namespace dsec::node
