#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/result.h"

// dsec-runner, which gives a command in an ordinary sandbox what a call has besides:
//
//     dsec-runner CPU_MICROSECONDS PROGRAM ARGUMENT...
//
// The program can tamper with it, so it decides nothing: the outcome and the CPU time are the
// sandbox's, and only the peak of memory is on its word.
namespace dsec::calls {

inline constexpr const char* kRunnerProgram = "/.dsec-call/dsec-runner";
inline constexpr const char* kInputFile = "/.dsec-call/input";  // Missing for no input.
inline constexpr const char* kPeakFile = "/.dsec-call/peak";    // Bytes, in decimal.

// Returns the program's wait status once it and all that it started are gone. They are killed when
// it ends, or when together they have spent `cpu_microseconds`, unless that is 0.
Result<int> Supervise(const std::vector<std::string>& argv, int64_t cpu_microseconds);

}  // namespace dsec::calls
