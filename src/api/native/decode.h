#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/native/body.h"
#include "model/command.h"
#include "model/image_builder.h"
#include "model/sandbox.h"

// Request bodies as the model's values. Only their shape is checked here; the service checks the
// rest.
namespace dsec::native {

struct PackSpec {
  std::string op_id;
  std::string name;
  bool scrub = false;
};

struct ForkSpec {
  std::string op_id;
  int count = 1;
  bool memory = false;
};

struct ShellSpec {
  std::string op_id;
  ProcessContext context;
};

struct SignalSpec {
  std::string op_id;
  int signal = 0;
};

Result<SandboxSpec> ConvertSandboxSpec(const boost::json::object& object);
Task<SandboxSpec> ReadSandboxSpec(JsonBody body);
Task<Command> ReadCommand(JsonBody body);
Task<ShellSpec> ReadShellSpec(JsonBody body);
Task<Command> ReadShellCommand(JsonBody body);
Task<std::optional<double>> ReadWaitTimeout(JsonBody body);
Task<SignalSpec> ReadSignalSpec(JsonBody body);
Task<TerminalSize> ReadTerminalSize(JsonBody body);
Task<PackSpec> ReadPackSpec(JsonBody body);
Task<ForkSpec> ReadForkSpec(JsonBody body);
Task<BuildSpec> ReadBuildSpec(JsonBody body);  // All but the name.
Task<double> ReadDeadline(JsonBody body);
Task<double> ReadLeaseTime(JsonBody body);
Task<bool> ReadDryRun(JsonBody body);
Task<std::vector<std::string>> ReadDiffIds(JsonBody body);
Task<> ReadNoFields(JsonBody body);

}  // namespace dsec::native
