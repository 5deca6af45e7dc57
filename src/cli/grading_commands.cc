#include <fmt/core.h>

#include <memory>

#include "base/files.h"
#include "base/json_text.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/connect.h"
#include "cli/display/format.h"
#include "cli/display/messages.h"
#include "cli/grading/requests.h"
#include "cli/sandbox_options.h"

namespace dsec::cli {
namespace {

constexpr int kFoundOrUngraded = 3;  // As `image check` has it.

struct VerifyArguments {
  std::string id;
  std::optional<std::string> tests;
  Words program;
  ContextArguments context;
  std::optional<std::string> mode;
  std::optional<double> timeout;
  Words take;
  Words protect;
  Words layers;
  Words hooks;
  Words must_pass;
  Words network;
  std::optional<std::string> start;
  bool start_own = false;
  std::optional<std::string> ready;
  std::optional<double> ready_timeout;
  Words ports;
  std::optional<std::string> op_id;
  bool json = false;
};

struct LeaksArguments {
  std::string id;
  Words answers;
  bool json = false;
};

Result<Json> VerifyJson(const VerifyArguments& given) {
  if (given.start && given.start_own) {
    return Fail(Code::kInvalidArgument, "give --start or --start-own, not both");
  }
  DSEC_LET(boost::json::object json, ContextJson(given.context));
  json["op_id"] = given.op_id.value_or(RandomHex(16));
  Put(json, "mode", given.mode);
  Put(json, "timeout", given.timeout);
  Put(json, "start", given.start);
  if (given.start_own) json["start"] = true;
  Put(json, "ready", given.ready);
  Put(json, "ready_timeout", given.ready_timeout);
  Put(json, "command", given.program);
  Put(json, "take", given.take);
  Put(json, "protect", given.protect);
  Put(json, "layers", given.layers);
  Put(json, "hooks", given.hooks);
  Put(json, "must_pass", given.must_pass);
  Put(json, "network", given.network);
  boost::json::array ports;
  for (const std::string& word : given.ports) {
    const std::optional<int64_t> port = ParseInt(word);
    if (!port) return Fail(Code::kInvalidArgument, "--port takes a number, not '" + word + "'");
    ports.emplace_back(*port);
  }
  json["ports"] = std::move(ports);
  return json;
}

// Standard output holds the reward and nothing else, so that a script can read it.
Result<> ShowVerdict(const Json& verdict) {
  for (const char* stream : {"stdout", "stderr"}) {
    DSEC_LET(const std::string output, BytesOf(Member(verdict, "result"), stream));
    DSEC_TRY(WriteAll(STDERR_FILENO, output));
  }
  if (const auto& findings = ListOf(verdict, "findings"); !findings.empty()) {
    DSEC_TRY(WriteAll(STDERR_FILENO, FormatFindings(findings)));
  }
  if (const std::string detail = TextOf(verdict, "detail"); !detail.empty()) {
    Tell(TextOf(verdict, "status") + ": " + detail);
  }
  if (!Member(verdict, "reward").is_number()) return {};
  return Print(fmt::format("{}\n", Tidy(NumberOf(verdict, "reward"))));
}

Result<int> RunVerify(const VerifyArguments& given) {
  DSEC_LET(const Json spec, VerifyJson(given));
  DSEC_LET(const std::string path, SandboxPath(given.id));
  DSEC_LET(Client client, Connect());
  const TarMaker tests = given.tests ? TarOfContents(*given.tests) : TarMaker();
  DSEC_LET(const Json result, PostWithTar(client, path + "/verify", spec, tests));
  const Json& verdict = Member(result, "verdict");
  DSEC_TRY(given.json ? Print(FormatJson(verdict)) : ShowVerdict(verdict));
  const bool graded =
      given.json ? TextOf(verdict, "status") == "graded" : Member(verdict, "reward").is_number();
  return graded ? 0 : kFoundOrUngraded;
}

Result<int> RunLeaks(const LeaksArguments& given) {
  DSEC_LET(const std::string path, SandboxPath(given.id));
  DSEC_LET(Client client, Connect());
  DSEC_LET(const Json result,
           PostWithTar(client, path + "/leaks", boost::json::object(), TarOfEach(given.answers)));
  const boost::json::array& findings = ListOf(result, "findings");
  if (given.json) {
    DSEC_TRY(Print(FormatJson(findings)));
  } else if (!findings.empty()) {
    DSEC_TRY(Print(FormatFindings(findings)));
  } else {
    Tell(given.answers.empty() ? "found nothing; --answer also looks for copies of the tests"
                               : "found nothing");
  }
  return findings.empty() ? 0 : kFoundOrUngraded;
}

}  // namespace

Subcommand VerifyCommand() {
  auto given = std::make_shared<VerifyArguments>();
  const Options own = {
      {"ID", "", "The sandbox", &given->id},
      {"--tests", "PATH", "A folder or a file, which the grader finds in /tests", &given->tests},
      {"--mode", "MODE", "paths, files or black_box; by default paths with --take", &given->mode},
      {"--take", "PATH", "Carry only these onto the clean layers", &given->take},
      {"--protect", "PATH", "Take this from the clean layers", &given->protect},
      {"--layer", "IMAGE", "Stack a toolkit for the grader", &given->layers},
      {"--hook", "PATTERN", "Also put these files back; !PATTERN exempts", &given->hooks},
      {"--must-pass", "TEST", "Read junit.xml, and score 1 if all these pass", &given->must_pass},
      {"--timeout", "SECONDS", "The grader's time", &given->timeout},
      NetworkOption(given->network),
      {"--start", "SCRIPT", "A service to start where the agent's files are", &given->start},
      {"--start-own", "", "Start the sandbox's own service there", &given->start_own},
      {"--ready", "SCRIPT", "Wait until this exits with 0", &given->ready},
      {"--ready-timeout", "SECONDS", "How long to wait for that", &given->ready_timeout},
      {"--port", "PORT", "Let a black box's grader reach this port", &given->ports},
      {"--op-id", "TEXT", "Repeating it returns the first verdict", &given->op_id},
      {"--json", "", "Print the whole verdict as JSON", &given->json}};
  return {
      .name = "verify",
      .summary = "Grade a sandbox's files in a fresh sandbox, and print the reward",
      .details = R"(COMMAND is bash /tests/test.sh by default. It writes reward.txt, reward.json or
junit.xml in /logs/verifier. Its output and the findings go to standard error.
Exits with 0 if there is a reward, even 0, with 3 if there is none, and with 125
if dsec failed.

Examples:
  dsec verify "$id" --tests tests --take /app/src
  dsec verify "$id" --tests tests --mode black_box --start 'python3 app.py' --port 8000
  dsec verify "$id" --tests test_add.py --take /app --must-pass test_add.py::test_add \
    -- pytest /tests --junit-xml /logs/verifier/junit.xml)",
      .options = own + ContextOptions(given->context),
      .program = &given->program,
      .run = [given] { return RunVerify(*given); }};
}

Subcommand LeaksCommand() {
  auto given = std::make_shared<LeaksArguments>();
  return {.name = "leaks",
          .summary = "List what in a sandbox would give a task's answer away",
          .details =
              R"(Looks for git objects and refs beyond HEAD, copies of the answers, shell history,
and caches. The answers never enter the sandbox, which stays as it was. Exits with
3 if anything is found or could not be checked. 'dsec pack --scrub' removes it.

Example:
  dsec leaks "$id" --answer tests --answer solution)",
          .options = {{"ID", "", "The sandbox", &given->id},
                      {"--answer", "PATH", "Look for copies of this file, or this folder's",
                       &given->answers},
                      {"--json", "", "Print JSON", &given->json}},
          .run = [given] { return RunLeaks(*given); }};
}

}  // namespace dsec::cli
