#include <unistd.h>

#include <cstdlib>
#include <memory>

#include "cli/commands.h"
#include "cli/connect.h"
#include "cli/display/messages.h"
#include "cli/process/signals.h"
#include "cli/top/live.h"

namespace dsec::cli {
namespace {

struct TopArguments {
  std::optional<std::string> job;
  std::optional<std::string> sort;
  std::optional<double> interval;
  std::optional<int64_t> limit;
  bool once = false;
};

bool CanDraw() {
  const char* kind = secure_getenv("TERM");
  return isatty(STDOUT_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

Result<top::Question> QuestionOf(const TopArguments& given, bool live) {
  if (given.job) DSEC_TRY(JobPath(*given.job));
  const std::string sort = given.sort.value_or("cpu");
  if (sort != "cpu" && sort != "memory") {
    return Fail(Code::kInvalidArgument, "--sort takes cpu or memory, not '" + sort + "'");
  }
  const int64_t limit = given.limit.value_or(live ? 200 : 20);
  if (limit < 1 || limit > 10000) {
    return Fail(Code::kInvalidArgument, "--limit must be from 1 to 10000");
  }
  return top::Question{given.job.value_or(""), sort == "memory", static_cast<size_t>(limit)};
}

Result<int> RunTop(const TopArguments& given) {
  constexpr int kRequestSeconds = 10;
  const bool live = !given.once && CanDraw();
  DSEC_LET(const top::Question question, QuestionOf(given, live));
  const double interval = given.interval.value_or(2);
  if (interval < 0.1 || interval > 3600) {
    return Fail(Code::kInvalidArgument, "--interval must be from 0.1 to 3600 seconds");
  }
  DSEC_LET(Client client, Connect());
  // The next snapshot is the retry, and meanwhile the view says that its figures are old.
  client.Options() = {.patience = 0, .timeout = kRequestSeconds};
  DSEC_LET(top::Snapshot first, top::TakeSnapshot(client, question, 0));
  if (!live) return StatusOf(Print(top::Report(first, question)));
  DSEC_LET(client.Options().cancel_fd, CatchInterrupts());
  return top::Watch(client, top::Panel(question, std::move(first)), interval);
}

}  // namespace

Subcommand TopCommand() {
  auto given = std::make_shared<TopArguments>();
  return {
      .name = "top",
      .summary = "Watch sandboxes, jobs, nodes and failures live",
      .details = R"(The keys s, j, n and f, or Tab, show sandboxes, jobs, nodes and the platform's
faults. c and m sort by CPU and memory, arrows scroll, and q quits.

Examples:
  dsec top
  dsec top --job run-42 --sort memory
  dsec top --once --limit 5)",
      .options = {{"--job", "NAME", "Only this job's sandboxes", &given->job},
                  {"--sort", "FIGURE", "cpu (the default) or memory", &given->sort},
                  {"-d,--interval", "SECONDS", "Between updates; 2 by default", &given->interval},
                  {"-n,--limit", "COUNT", "Rows of a table; 200, or 20 with --once", &given->limit},
                  {"--once", "", "Print all views once, as without a terminal", &given->once}},
      .run = [given] { return RunTop(*given); }};
}

}  // namespace dsec::cli
