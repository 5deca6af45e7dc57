#pragma once

#include "machine/monitor/qemu.h"

// A machine's screen, keyboard and mouse. Both block.
namespace dsec::machine {

// A PNG.
Result<std::string> TakeScreenshot(Qemu& qemu);
// Of wire's kPress. Keys and buttons that it has pressed when it fails are released.
Result<> Press(Qemu& qemu, const Message& request);

}  // namespace dsec::machine
