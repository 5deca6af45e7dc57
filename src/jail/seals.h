#pragma once

#include <string_view>

#include "base/fd.h"

namespace dsec::jail {

// Makes a memory file unchangeable. Nobody may have mapped it for writing.
Result<> SealFile(int file, std::string_view name);

// A program that can be run but neither read nor changed. Linux makes a process that runs an
// unreadable file untraceable from its first instruction, and gives its /proc files to the host.
Result<Fd> SealProgram(const char* name, std::string_view bytes);

}  // namespace dsec::jail
