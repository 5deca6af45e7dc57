#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace dsec {

using StringMap = std::map<std::string, std::string>;

// Of a command's or a call's environment. Setting each variable searches the others, and the size
// leaves room for arguments.
inline constexpr size_t kMaxVariables = 4096;
inline constexpr size_t kMaxEnvironment = 1 << 20;

// A script for `bash -c` (else `sh -c`), or arguments that run without a shell.
using CommandLine = std::variant<std::string, std::vector<std::string>>;

struct TerminalSize {
  int rows = 24;
  int cols = 80;
};

// Empty strings mean the sandbox's own value.
struct ProcessContext {
  std::string cwd;
  std::string user;  // "name", "uid", "name:group" or "uid:gid".
  StringMap env;
};

struct Command {
  // Repeating it joins the first run or returns its result. It is also the process's id. The node
  // makes one up if it is empty.
  std::string op_id;
  CommandLine line;
  ProcessContext context;
  std::optional<double> timeout;
  std::string input;                  // The start of standard input.
  bool keep_input_open = false;       // More follows by SendInput.
  std::optional<int64_t> max_output;  // Bytes kept of each stream.
  bool merge_stderr = false;
  // For Spawn: rather than lose output that nobody has followed yet, the process waits.
  bool lossless = false;
  std::optional<TerminalSize> terminal;
  // May be empty. Once it says true, the wait for a paused command is given up; the command stays.
  std::function<bool()> caller_gone;
};

// How a command ended. None of these is an error. Journals store the numbers.
enum class Outcome : uint8_t { kExited, kSignaled, kTimeout, kOom };
std::string_view NameOf(Outcome outcome);

struct Output {
  std::string kept;   // All of it, or its head and tail with nothing between them.
  int64_t total = 0;  // How much was written.
};

struct CommandResult {
  Outcome outcome = Outcome::kExited;
  std::optional<int> exit_code;  // Only if it exited.
  std::optional<int> signal;     // Only if it was signalled.
  Output out;
  Output err;
  double duration = 0;
  double cpu_time = 0;
  double stalled = 0;  // How long the platform kept it waiting.
  double paused = 0;   // How long it stood frozen. Its own clock ran on, and `duration` did not.
  bool shell_exited = false;  // The shell that ran it is gone, and the next run gets a new one.
};

struct ProcessInfo {
  std::string id;
  int pid = 0;          // Inside the sandbox.
  std::string command;  // For display, and shortened.
  bool running = false;
  bool terminal = false;
};

enum class Stream : uint8_t { kStdout, kStderr };

struct OutputChunk {
  Stream stream = Stream::kStdout;
  int64_t offset = 0;  // Beyond what was asked for if the bytes between are no longer kept.
  std::string bytes;
};

// Sent when a process has been quiet for a while, so that a dead reader is noticed.
struct Heartbeat {};

// The result comes last, with the totals and without the kept output.
using OutputEvent = std::variant<OutputChunk, Heartbeat, CommandResult>;

}  // namespace dsec
