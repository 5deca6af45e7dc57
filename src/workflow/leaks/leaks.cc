#include "workflow/leaks/leaks.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "base/log.h"
#include "base/sha256.h"
#include "base/text.h"
#include "workflow/leaks/repositories.h"
#include "workflow/leaks/survey.h"

namespace dsec::leaks {
namespace {

using Findings = std::vector<Finding>;

struct Examined {
  Survey files;
  Findings in_git;

  Findings All() const {
    Findings all = files.findings;
    all.insert(all.end(), in_git.begin(), in_git.end());
    std::ranges::stable_sort(all, {},
                             [](const Finding& one) { return std::tie(one.kind, one.path); });
    return all;
  }
};

Task<Examined> Examine(SandboxService& sandboxes, SandboxRef copy, const Answers& answers) {
  Examined examined;
  DSEC_CO_LET(examined.files, co_await SurveyFiles(sandboxes, copy, answers));
  DSEC_CO_LET(examined.in_git,
              co_await CheckRepositories(sandboxes, copy, examined.files.repositories, answers));
  co_return examined;
}

// A fork starts the original's service again, which must not go on writing.
Task<> Quieten(SandboxService& sandboxes, SandboxRef copy) {
  const Result<std::vector<ProcessInfo>> processes = co_await sandboxes.ListProcesses(copy);
  if (processes && processes->empty()) co_return Ok();  // The journal would list a failed signal.
  const Result<> killed = co_await sandboxes.Signal(copy, "start", "", SIGKILL);
  if (!killed && !IsLocalTrouble(killed.error())) co_return killed;
  co_return Ok();
}

Task<> StopCopy(SandboxService& sandboxes, SandboxRef copy) {
  const Result<SandboxInfo> stopped = co_await sandboxes.Stop(copy);
  if (!stopped) log::IfFailed("stop the copy of a leak check", Fail(stopped.error()));
  co_return Ok();
}

Task<Findings> FindIn(SandboxService& sandboxes, SandboxRef copy, const Answers& answers) {
  constexpr int kMostOfAKind = 200;
  DSEC_CO_TRY(co_await Quieten(sandboxes, copy));
  DSEC_CO_LET(const Examined examined, co_await Examine(sandboxes, copy, answers));
  Findings shown;
  std::map<std::string, int> counts;
  for (Finding& finding : examined.All()) {
    const int beyond = ++counts[finding.kind] - kMostOfAKind;
    if (beyond <= 1) shown.push_back(std::move(finding));
    if (beyond > 1) shown.back().detail = fmt::format("and {} more of this kind", beyond - 1);
  }
  co_return shown;
}

Failure Unscrubbable(const Finding& finding) {
  return Fail(Code::kConflict,
              fmt::format("cannot scrub {}: {} ({})", finding.path, finding.detail, finding.kind));
}

Task<> Scrub(SandboxService& sandboxes, SandboxRef copy, const Answers& answers) {
  DSEC_CO_TRY(co_await Quieten(sandboxes, copy));
  DSEC_CO_LET(const Examined before, co_await Examine(sandboxes, copy, answers));
  for (const Finding& finding : before.All()) {
    if (finding.kind == kUnchecked || finding.kind == "git_history")
      co_return Unscrubbable(finding);
  }
  for (const Finding& finding : before.files.findings) {
    const FileRef leak{finding.path};
    DSEC_CO_TRY(co_await sandboxes.Remove(copy, leak));
  }
  if (before.in_git.empty()) co_return Ok();
  // All, since a clean repository may borrow from one that is not.
  const std::vector<Repository>& repositories = before.files.repositories;
  DSEC_CO_TRY(co_await ScrubRepositories(sandboxes, copy, repositories));
  DSEC_CO_LET(const Findings left,
              co_await CheckRepositories(sandboxes, copy, repositories, answers));
  if (!left.empty()) co_return Unscrubbable(left.front());
  co_return Ok();
}

}  // namespace

Task<Findings> Find(SandboxService& sandboxes, SandboxRef box, const Answers& answers) {
  DSEC_CO_LET(const auto copies, co_await sandboxes.Fork(box, "", 1, false));
  const SandboxRef copy{box.caller, copies.front().id};
  Result<Findings> findings = co_await FindIn(sandboxes, copy, answers);
  DSEC_CO_TRY(co_await StopCopy(sandboxes, copy));
  co_return findings;
}

// The forks' op_ids follow from the caller's. So a repeat finds the copies of earlier tries: one
// that has ended may have been packed, and one that runs is left over from a server that died, or
// is still being worked on. Either way this try takes its place.
Task<ImageInfo> PackScrubbed(SandboxService& sandboxes, SandboxRef box, std::string op_id,
                             std::string name, const Answers& answers) {
  if (op_id.empty()) op_id = RandomHex(16);
  const std::string claim = RandomHex(16);
  for (int attempt = 0;; ++attempt) {
    const std::string fork_id = Sha256Hex(fmt::format("scrub {} {}", attempt, op_id));
    DSEC_CO_LET(const auto copies, co_await sandboxes.Fork(box, fork_id, 1, false));
    const SandboxRef copy{box.caller, copies.front().id};
    // Only the first to ask gets a copy: for any other, the same op_id with other words clashes.
    const Command claiming{.op_id = "claim",
                           .line = std::vector<std::string>{"/dev/null", claim},
                           .context = {.cwd = "/", .user = "0:0"}};
    const Result<CommandResult> claimed = co_await sandboxes.Exec(copy, claiming);
    const bool earlier = copies.front().ended_at.has_value() ||
                         (!claimed && claimed.error().code == Code::kConflict);
    if (earlier) {
      DSEC_CO_TRY(co_await StopCopy(sandboxes, copy));
      Result<ImageInfo> first = co_await sandboxes.PackDiff(copy, op_id, name);
      const Code code = first ? Code::kInternal : first.error().code;
      if (code == Code::kSandboxStopped || code == Code::kSandboxLost) continue;
      co_return first;
    }
    const Result<> scrubbed = co_await Scrub(sandboxes, copy, answers);
    Result<ImageInfo> image;
    if (scrubbed) {
      image = co_await sandboxes.PackDiff(copy, op_id, name);
    } else {
      image = Fail(scrubbed.error());
    }
    DSEC_CO_TRY(co_await StopCopy(sandboxes, copy));
    co_return image;
  }
}

}  // namespace dsec::leaks
