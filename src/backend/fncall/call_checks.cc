#include "backend/fncall/call_checks.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <climits>
#include <filesystem>
#include <ranges>

#include "backend/fncall/keeper/orders.h"

namespace dsec::fncall {
namespace {

constexpr double kLongest = 86400;

Failure Refuse(std::string message) { return Fail(Code::kInvalidArgument, std::move(message)); }

template <typename Number>
Result<Number> Within(std::string_view prefix, std::string_view name, Number value, Number least,
                      Number most) {
  if (value >= least && value <= most) return value;
  return Fail(value > most ? Code::kLimitExceeded : Code::kInvalidArgument,
              fmt::format("{}{} must be from {} to {}, not {}", prefix, name, least, most, value));
}

Result<> CheckPath(std::string_view what, const std::string& path) {
  if (path.empty() || path.size() >= PATH_MAX || path.find('\0') != std::string::npos) {
    return Refuse(
        fmt::format("a path in {} is empty, longer than 4095 bytes or holds a NUL byte", what));
  }
  return {};
}

Result<> CheckProgram(const Program& program, const std::string& code_file) {
  const std::filesystem::path work_dir = kWorkDir;
  for (const auto& [path, content] : program.files) {
    DSEC_TRY(CheckPath("files", path));
    if (path.ends_with('/') && !content.empty()) {
      return Refuse(fmt::format("\"{:.200}\" in files names a directory, but has content", path));
    }
    if ((work_dir / path).lexically_normal() == work_dir / code_file) {
      return Refuse(fmt::format("files holds \"{}\", which is where the code goes", code_file));
    }
  }
  size_t size = 0;
  for (const auto& [name, value] : program.env) {
    size += name.size() + value.size();
    const bool has_nul = (name + value).find('\0') != std::string::npos;
    if (name.empty() || has_nul || name.find('=') != std::string::npos) {
      return Refuse(fmt::format("env[\"{:.64}\"] has no name, \"=\" in its name, or a NUL byte",
                                name.c_str()));
    }
  }
  if (program.env.size() <= kMaxVariables && size <= kMaxEnvironment) return {};
  return Fail(Code::kLimitExceeded, fmt::format("env has at most {} variables, of {} bytes in all",
                                                kMaxVariables, kMaxEnvironment));
}

// `prefix` starts the limits' names in a refusal.
Result<Job> JobWithin(const CallLimits& limits, std::string_view prefix, double usual_timeout,
                      int64_t usual_memory_mb, const Settings& settings) {
  static const int64_t host_memory_mb = (get_phys_pages() * getpagesize()) >> 20;
  Job job;
  if (limits.cpu_timeout) {
    DSEC_LET(job.cpu_timeout, Within(prefix, "cpu_timeout", *limits.cpu_timeout, 0.001, kLongest));
    // So that the limit which was asked for is the one that a busy program meets.
    const double needed = (2 * *job.cpu_timeout / std::min(settings.call.cpus, 1.0)) + 1;
    usual_timeout = std::max(usual_timeout, needed);
  }
  const double timeout = limits.timeout.value_or(std::min(usual_timeout, kLongest));
  DSEC_LET(job.timeout, Within(prefix, "timeout", timeout, 0.001, kLongest));
  const int64_t memory_mb = limits.memory_mb.value_or(std::min(usual_memory_mb, host_memory_mb));
  DSEC_LET(job.memory, Within<int64_t>(prefix, "memory_mb", memory_mb, 16, host_memory_mb));
  job.memory <<= 20;
  const int64_t most = settings.sandbox.max_output_mb << 20;
  DSEC_LET(job.max_output,
           Within<int64_t>(prefix, "max_output", limits.max_output.value_or(most), 0, most));
  return job;
}

}  // namespace

Result<Job> JobToCompile(const Program& program, const Settings& settings) {
  const auto language = settings.languages.find(program.language);
  if (language == settings.languages.end()) {
    return Fail(Code::kUnsupported,
                fmt::format("there is no language \"{:.64}\"; this server has {}", program.language,
                            fmt::join(std::views::keys(settings.languages), ", ")));
  }
  DSEC_TRY(CheckProgram(program, language->second.file));
  const CallSettings& usual = settings.call;
  DSEC_LET(Job job, JobWithin(program.compile_limits, "compile_", usual.compile_timeout,
                              usual.compile_memory_mb, settings));
  job.argv = language->second.compile;
  job.keep_work_dir = true;
  job.wanted = program.wanted;
  return job;
}

Result<Job> JobToRun(RunSpec spec, const Language& language, const Settings& settings) {
  const CallSettings& usual = settings.call;
  DSEC_LET(Job job, JobWithin(spec.limits, "", usual.timeout, usual.memory_mb, settings));
  for (const std::string& path : spec.fetch) DSEC_TRY(CheckPath("fetch", path));
  job.argv = language.run;
  job.wanted = std::move(spec.wanted);
  job.input = std::move(spec.input);
  job.fetch = std::move(spec.fetch);
  return job;
}

}  // namespace dsec::fncall
