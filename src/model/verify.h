#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/command.h"

namespace dsec {

// Within a grader.
inline constexpr std::string_view kTestsDir = "/tests";
inline constexpr std::string_view kVerdictDir = "/logs/verifier";

// How to grade a sandbox. docs/grading.md describes each member.
struct VerifySpec {
  std::string op_id;  // Repeating it returns the first verdict.
  std::string mode;   // "paths", "files" or "black_box"; empty for paths with `take`, else files.
  CommandLine command = "bash /tests/test.sh";
  ProcessContext context;
  std::optional<double> timeout;
  std::vector<std::string> take;
  std::vector<std::string> protect;
  std::vector<std::string> layers;
  std::vector<std::string> hooks;
  std::optional<std::vector<std::string>> must_pass;
  std::vector<std::string> network;
  // Where the agent's files are.
  std::optional<CommandLine> start;
  bool start_as_original = false;  // In place of `start` and `ready`.
  std::optional<CommandLine> ready;
  std::optional<double> ready_timeout;
  std::vector<int> ports;
};

// Something that looked like tampering, or that would give an answer away.
struct Finding {
  std::string kind;
  std::string path;
  std::string detail;  // For people.
};

// Journals store the numbers.
enum class Grading : uint8_t { kGraded, kMissing, kMalformed, kTimeout };
std::string_view NameOf(Grading status);
std::optional<Grading> GradingNamed(std::string_view name);

// What a sandbox's record keeps of a Verdict.
struct LastVerdict {
  Grading status = Grading::kMissing;
  std::optional<double> reward;
  double at = 0;  // Seconds since 1970.
};

struct Verdict {
  Grading status = Grading::kMissing;
  std::optional<double> reward;  // Only if it is graded.
  std::map<std::string, double> rewards;
  std::string detail;                   // Why there is no reward, or which tests did not pass.
  std::optional<CommandResult> result;  // Unset if the grader's command could not start.
  std::vector<Finding> findings;
};

}  // namespace dsec
