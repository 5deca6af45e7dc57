#pragma once

#include <vector>

#include "model/console.h"
#include "node/sandbox.h"

// SandboxService's screen, input and serial console, on one full VM.
namespace dsec::node {

Task<std::string> Screenshot(Use box);
Task<> SendEvents(Use box, std::string op_id, std::vector<InputEvent> events);
Task<ConsoleOutput> ReadConsole(Use box, int64_t offset);
Task<> WriteConsole(Use box, std::string op_id, std::string bytes);

}  // namespace dsec::node
