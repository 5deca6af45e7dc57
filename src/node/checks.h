#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"
#include "model/caller.h"
#include "model/command.h"
#include "model/file.h"
#include "model/settings.h"

// Refuses, by name, what a caller should not have sent.
namespace dsec::node {

// Returns the limits with the defaults filled in. `capacity` is the most that the host can give.
Result<Limits> CheckSpec(const SandboxSpec& spec, const Limits& defaults, const Limits& capacity);
// Also refuses a worker any job but its own.
Result<> CheckJob(const std::string& name, const Caller& caller);
Result<> CheckCommand(const Command& command, int64_t max_output);
Result<> CheckContext(const ProcessContext& context);
Result<> CheckPath(std::string_view name, std::string_view path);
Result<> CheckFile(const FileRef& file);
Result<> CheckTerminal(TerminalSize size);
Result<> CheckSeconds(std::string_view name, std::optional<double> seconds);

// Makes one up if it is empty.
Result<std::string> CheckOpId(std::string op_id);

}  // namespace dsec::node
