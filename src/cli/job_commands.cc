#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "cli/commands.h"
#include "cli/connect.h"
#include "cli/display/format.h"
#include "cli/display/messages.h"

namespace dsec::cli {
namespace {

constexpr double kDefaultLeaseTtl = 30;

struct JobArguments {
  std::string name;
  std::optional<double> ttl;
  bool hold = false;
  bool release = false;
  bool json = false;
};

std::string DescribeLease(const Json& lease) {
  if (lease.is_null()) return "none";
  if (Member(lease, "lapsed") == Json(true)) return "lapsed";
  return FormatAge(NumberOf(lease, "expires_in")) + " left";
}

std::string JobTable(const boost::json::array& jobs) {
  std::vector<Words> rows = {{"NAME", "RUNNING", "PAUSED", "LEASE"}};
  for (const Json& job : jobs) {
    rows.push_back({TextOf(job, "name"), fmt::format("{:.0f}", NumberOf(job, "running")),
                    fmt::format("{:.0f}", NumberOf(job, "paused")),
                    DescribeLease(Member(job, "lease"))});
  }
  return FormatTable(rows);
}

Result<> PrintJob(const Json& job, bool json) {
  return Print(json ? FormatJson(job) : JobTable(boost::json::array(1, job)));
}

Result<Json> AskJob(const std::string& name, const std::string& method, const std::string& action) {
  DSEC_LET(const std::string path, JobPath(name));
  DSEC_LET(Client client, Connect());
  return client.Call({.method = method, .path = path + action});
}

Result<> ListJobs(const JobArguments& given) {
  DSEC_LET(Client client, Connect());
  DSEC_LET(const Json answer, client.Call("GET", "/v1/jobs"));
  const boost::json::array& jobs = ListOf(answer, "jobs");
  return Print(given.json ? FormatJson(jobs) : JobTable(jobs));
}

Result<> InspectJob(const JobArguments& given) {
  DSEC_LET(const Json job, AskJob(given.name, "GET", ""));
  return Print(FormatJson(job));
}

Result<> PauseJob(const JobArguments& given) {
  DSEC_LET(const Json answer, AskJob(given.name, "POST", "/pause"));
  if (const std::string remark = TextOf(answer, "not_reclaimed"); !remark.empty()) Tell(remark);
  return PrintJob(Member(answer, "job"), given.json);
}

Result<> ChangeJob(const JobArguments& given, const std::string& method,
                   const std::string& action) {
  DSEC_LET(const Json job, AskJob(given.name, method, action));
  return PrintJob(job, given.json);
}

// No signal releases a held lease: a scheduler that preempts the holder sends one too.
Result<> TakeLease(Client& client, const JobArguments& given) {
  DSEC_LET(const std::string path, JobPath(given.name));
  const double ttl = given.ttl.value_or(kDefaultLeaseTtl);
  const boost::json::object body = {{"ttl", ttl}};
  DSEC_LET(const Json job, client.Call("PUT", path + "/lease", body));
  DSEC_TRY(PrintJob(job, given.json));
  if (!given.hold) return {};
  const auto period_ms = static_cast<int>(std::clamp(ttl / 3, 0.01, 60.0) * 1000);
  pollfd cancel{.fd = client.Options().cancel_fd, .events = POLLIN};
  while (TEMP_FAILURE_RETRY(poll(&cancel, 1, period_ms)) == 0) {
    DSEC_TRY(client.Call("PUT", path + "/lease", body));
  }
  return Fail(Code::kInternal, "interrupted");
}

Result<int> LeaseJob(const JobArguments& given) {
  if (!given.release) {
    return UntilInterrupted([&](Client& client) { return TakeLease(client, given); });
  }
  if (given.ttl || given.hold) {
    return Fail(Code::kInvalidArgument, "--release goes without --ttl and --hold");
  }
  return StatusOf(ChangeJob(given, "DELETE", "/lease"));
}

}  // namespace

Subcommand JobCommand() {
  auto given = std::make_shared<JobArguments>();
  const Option name{"NAME", "", "The job", &given->name};
  const Option json{"--json", "", "Print JSON", &given->json};
  const Subcommand list{.name = "ls",
                        .summary = "List the jobs that have sandboxes or a lease",
                        .details = "Example:\n  dsec job ls --json",
                        .options = {json},
                        .run = [given] { return StatusOf(ListJobs(*given)); }};
  const Subcommand inspect{.name = "inspect",
                           .summary = "Print a job's counts and lease as JSON",
                           .details = "Example:\n  dsec job inspect run-42",
                           .options = {name, json},
                           .run = [given] { return StatusOf(InspectJob(*given)); }};
  const Subcommand pause{
      .name = "pause",
      .summary = "Freeze all of a job's sandboxes; their memory is reclaimed later",
      .details = "Example:\n  dsec job pause run-42",
      .options = {name, json},
      .run = [given] { return StatusOf(PauseJob(*given)); }};
  const Subcommand resume{
      .name = "resume",
      .summary = "Let all of a job's sandboxes run again",
      .details = "Example:\n  dsec job resume run-42",
      .options = {name, json},
      .run = [given] { return StatusOf(ChangeJob(*given, "POST", "/resume")); }};
  const Subcommand stop{.name = "stop",
                        .summary = "Stop all of a job's sandboxes, and forget its lease",
                        .details = "Example:\n  dsec job stop run-42",
                        .options = {name, json},
                        .run = [given] { return StatusOf(ChangeJob(*given, "DELETE", "")); }};
  const Subcommand lease{
      .name = "lease",
      .summary = "Take, renew or release a job's lease",
      .details =
          R"(When a lease lapses, the job's sandboxes are paused, except its workers. Taking it
again resumes them. A lease that --hold no longer renews is left to lapse.

Examples:
  dsec job lease run-42 --ttl 600
  dsec job lease run-42 --hold &
  dsec job lease run-42 --release)",
      .options = {name,
                  {"--ttl", "SECONDS", "It lapses this long from now; 30 by default", &given->ttl},
                  {"--hold", "", "Keep renewing it until a signal comes", &given->hold},
                  {"--release", "", "Forget it, and change no sandbox", &given->release},
                  json},
      .run = [given] { return LeaseJob(*given); }};
  return {.name = "job",
          .summary = "List, pause, lease and stop groups of sandboxes",
          .details = "Examples:\n  dsec job ls\n  dsec job pause run-42",
          .children = {list, inspect, pause, resume, stop, lease}};
}

}  // namespace dsec::cli
