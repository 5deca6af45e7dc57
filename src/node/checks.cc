#include "node/checks.h"

#include <fmt/format.h>

#include <algorithm>
#include <climits>

#include "base/text.h"

namespace dsec::node {
namespace {

constexpr size_t kMaxVariable = (128 << 10) - 2;  // Linux's limit on one.
constexpr size_t kMaxName = 256;                  // Of a job or a label.

Failure Invalid(std::string message) { return Fail(Code::kInvalidArgument, std::move(message)); }

Result<> CheckText(std::string_view name, std::string_view text, size_t most) {
  if (text.find('\0') != std::string_view::npos)
    return Invalid(fmt::format("{} holds a NUL byte", name));
  if (text.size() <= most) return {};
  return Fail(Code::kLimitExceeded, fmt::format("{} is longer than {} bytes", name, most));
}

Result<> CheckVariables(std::string_view what, const StringMap& variables) {
  if (variables.size() > kMaxVariables) {
    return Fail(Code::kLimitExceeded,
                fmt::format("{} has more than {} variables", what, kMaxVariables));
  }
  size_t total = 0;
  for (const auto& [name, value] : variables) {
    // In a secret, the part after "=" may be the value.
    if (name.empty() || name.find('=') != std::string::npos) {
      return Invalid(fmt::format("a name in {} is empty or holds \"=\": \"{:.64}\"", what,
                                 what == "secrets" ? Split(name, '=').front() : name));
    }
    DSEC_TRY(
        CheckText(fmt::format("{}[\"{:.64}\"]", what, name.c_str()), name + value, kMaxVariable));
    total += name.size() + value.size();
  }
  if (total <= kMaxEnvironment) return {};
  return Fail(Code::kLimitExceeded,
              fmt::format("{} is larger than {} bytes", what, kMaxEnvironment));
}

Result<> CheckLine(std::string_view name, const CommandLine& line) {
  if (const auto* script = std::get_if<std::string>(&line))
    return CheckText(name, *script, SIZE_MAX);
  const auto& argv = std::get<std::vector<std::string>>(line);
  if (argv.empty() || argv.front().empty())
    return Invalid(fmt::format("{} names no program", name));
  for (const std::string& argument : argv) DSEC_TRY(CheckText(name, argument, SIZE_MAX));
  return {};
}

template <typename Number>
Result<Number> CheckLimit(std::string_view name, std::optional<Number> asked, Number usual,
                          Number least, Number most) {
  if (!asked) return std::min(usual, most);
  if (!(*asked >= least)) return Invalid(fmt::format("{} must be at least {}", name, least));
  if (*asked <= most) return *asked;
  return Fail(Code::kLimitExceeded,
              fmt::format("{} is {}, and this node has {}", name, *asked, most));
}

Result<> CheckSupported(const SandboxSpec& spec) {
  if (spec.backend != "container" && spec.backend != "microvm" && spec.backend != "vm") {
    return Invalid(fmt::format(
        R"(there is no backend "{:.64}": it is "container", "microvm" or "vm")", spec.backend));
  }
  if (spec.qos == "best_effort" || spec.qos == "latency") return {};
  return Invalid(
      fmt::format(R"(there is no qos "{:.64}": it is "best_effort" or "latency")", spec.qos));
}

Result<> CheckLabels(const SandboxSpec& spec) {
  constexpr size_t kMaxValue = 4096;
  constexpr size_t kMaxLabels = 64;
  DSEC_TRY(CheckText("job", spec.job, kMaxName));
  if (spec.labels.size() > kMaxLabels) {
    return Fail(Code::kLimitExceeded, fmt::format("a sandbox has at most {} labels", kMaxLabels));
  }
  for (const auto& [name, value] : spec.labels) {
    if (name.empty() || name.find('=') != std::string::npos) {
      return Invalid("a name in labels is empty or holds \"=\"");
    }
    DSEC_TRY(CheckText("a name in labels", name, kMaxName));
    DSEC_TRY(CheckText("a value in labels", value, kMaxValue));
  }
  return {};
}

}  // namespace

Result<Limits> CheckSpec(const SandboxSpec& spec, const Limits& defaults, const Limits& capacity) {
  DSEC_TRY(CheckSupported(spec));
  DSEC_TRY(CheckLabels(spec));
  DSEC_TRY(CheckContext(spec.context));
  if (!spec.context.cwd.empty() && !spec.context.cwd.starts_with('/')) {
    return Invalid("a sandbox's cwd must start with \"/\"");
  }
  DSEC_TRY(CheckVariables("secrets", spec.secrets));
  if (spec.start) DSEC_TRY(CheckLine("start", *spec.start));
  if (spec.ready) DSEC_TRY(CheckLine("ready", *spec.ready));
  DSEC_TRY(CheckSeconds("ready_timeout", spec.ready_timeout));
  DSEC_TRY(CheckSeconds("pause_after", spec.pause_after));
  DSEC_TRY(CheckSeconds("stop_after", spec.stop_after));
  DSEC_TRY(CheckSeconds("max_lifetime", spec.max_lifetime));
  DSEC_TRY(CheckSeconds("deadline", spec.deadline));
  Limits limits;
  DSEC_LET(limits.cpus, CheckLimit("cpus", spec.cpus, defaults.cpus, 0.01, capacity.cpus));
  DSEC_LET(limits.memory_mb, CheckLimit<int64_t>("memory_mb", spec.memory_mb, defaults.memory_mb, 8,
                                                 capacity.memory_mb));
  DSEC_LET(limits.disk_mb,
           CheckLimit<int64_t>("disk_mb", spec.disk_mb, defaults.disk_mb, 4, capacity.disk_mb));
  DSEC_LET(limits.max_tasks, CheckLimit<int64_t>("max_tasks", spec.max_tasks, defaults.max_tasks, 1,
                                                 capacity.max_tasks));
  return limits;
}

Result<> CheckJob(const std::string& name, const Caller& caller) {
  if (name.empty()) return Invalid("a job's name is empty");
  DSEC_TRY(CheckText("job", name, kMaxName));
  if (caller.worker.empty() || name == caller.job) return {};
  return Fail(Code::kPermissionDenied,
              fmt::format("this worker's key is limited to the job \"{}\"", caller.job));
}

Result<> CheckCommand(const Command& command, int64_t max_output) {
  DSEC_TRY(CheckLine("command", command.line));
  DSEC_TRY(CheckContext(command.context));
  DSEC_TRY(CheckSeconds("timeout", command.timeout));
  if (command.terminal) DSEC_TRY(CheckTerminal(*command.terminal));
  const int64_t asked = command.max_output.value_or(0);
  if (asked < 0) return Invalid("max_output must not be negative");
  if (asked <= max_output) return {};
  return Fail(
      Code::kLimitExceeded,
      fmt::format("max_output is {}, and sandbox.max_output_mb allows {}", asked, max_output));
}

Result<> CheckContext(const ProcessContext& context) {
  DSEC_TRY(CheckText("cwd", context.cwd, PATH_MAX - 1));
  DSEC_TRY(CheckText("user", context.user, LOGIN_NAME_MAX));
  return CheckVariables("env", context.env);
}

Result<> CheckPath(std::string_view name, std::string_view path) {
  if (path.empty()) return Invalid(fmt::format("{} is empty", name));
  return CheckText(name, path, PATH_MAX - 1);
}

Result<> CheckFile(const FileRef& file) {
  DSEC_TRY(CheckPath("path", file.path));
  if (!file.op_id.empty()) DSEC_TRY(CheckOpId(file.op_id));
  DSEC_TRY(CheckText("owner", file.owner, LOGIN_NAME_MAX));
  return CheckText("user", file.user, LOGIN_NAME_MAX);
}

Result<> CheckTerminal(TerminalSize size) {
  if (std::min(size.rows, size.cols) >= 1 && std::max(size.rows, size.cols) <= UINT16_MAX)
    return {};
  return Invalid("rows and cols must be from 1 to 65535");
}

Result<> CheckSeconds(std::string_view name, std::optional<double> seconds) {
  if (!seconds || *seconds > 0) return {};
  return Invalid(fmt::format("{} must be a positive number of seconds", name));
}

Result<std::string> CheckOpId(std::string op_id) {
  constexpr size_t kMaxLength = 128;
  if (op_id.empty()) return RandomHex(16);
  const bool printable = std::ranges::all_of(op_id, [](char c) { return c >= ' ' && c <= '~'; });
  if (printable && op_id.size() <= kMaxLength) return op_id;
  return Invalid("op_id must be 1 to 128 printable ASCII characters");
}

}  // namespace dsec::node
