#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/task.h"
#include "model/caller.h"
#include "model/command.h"

namespace dsec {

// Of compiling, or of one run. What is unset takes the server's default.
struct CallLimits {
  std::optional<double> timeout;  // Without the time that the platform kept the program waiting.
  std::optional<double> cpu_timeout;
  std::optional<int64_t> memory_mb;  // Files that the program writes count too.
  std::optional<int64_t> max_output;
};

// Asked when work has come to the head of the queue, which drops it on false. May be empty.
using Wanted = std::function<bool()>;

struct Program {
  std::string code;
  std::string language = "python";
  std::string backend;  // That of a sandbox to run in. Empty for the quickest way.
  std::string image;    // Empty for the server's call.image.
  std::vector<std::string> layers;
  // Contents by path. A relative one starts at the working directory. One that ends in "/" is an
  // empty directory.
  StringMap files;
  StringMap env;
  std::vector<std::string> network;  // Rules, for compiling and for each run.
  CallLimits compile_limits;
  Wanted wanted;  // For compiling.
};

struct RunSpec {
  std::string input;
  CallLimits limits;
  std::vector<std::string> fetch;  // Paths of files to return.
  Wanted wanted;
};

struct CallResult {
  CommandResult command;
  int64_t peak_memory = 0;  // Bytes resident in its largest process.
  StringMap files;          // Those asked for that were regular files.
};

// A program that is ready to run any number of times, each time in a new sandbox.
class Executable {
 public:
  virtual ~Executable() = default;
  // Unset for a language that is not compiled.
  virtual const std::optional<CallResult>& Compilation() const = 0;
  // Only if Runnable(). Any number may be in flight; they queue for the node's places.
  virtual Task<CallResult> Run(RunSpec spec) = 0;
  // Of the layers, the environment and the language's commands, as they were resolved.
  virtual std::string EnvironmentDigest() const = 0;

  bool Runnable() const { return !Compilation() || Compilation()->command.exit_code == 0; }
};

// Short programs that keep no state, so repeating one is harmless unless it has network rules. The
// checking of values is left to it.
class CallService {
 public:
  virtual ~CallService() = default;
  // A program that does not compile is a result. A language that the server does not know, or that
  // the image lacks, fails as kUnsupported, here or in Run. Costs next to nothing for a language
  // that is not compiled.
  virtual Task<std::shared_ptr<Executable>> Compile(Caller caller, Program program) = 0;
  // How many runs the node makes at once. Keeping more in flight gains nothing.
  virtual int Parallelism() const = 0;
};

}  // namespace dsec
