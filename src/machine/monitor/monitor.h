#pragma once

#include <span>

#include "base/result.h"

namespace dsec::machine {

// PID 1 of a machine's jail. To the node it is the sandbox's guest: it answers what the host knows,
// and passes the rest on to the guest inside. It ends if QEMU does so unasked.
Result<> RunMonitor(std::span<char*> roles);

}  // namespace dsec::machine
