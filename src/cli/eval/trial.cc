#include "cli/eval/trial.h"

#include "base/json_text.h"
#include "base/text.h"
#include "cli/grading/requests.h"
#include "cli/process/foreground.h"

namespace dsec::eval {
namespace {

using boost::json::object;
using cli::ListJson;
using cli::Member;
using cli::Put;
using cli::TextOf;

constexpr size_t kKeptOutput = 32 << 10;
// Ends the sandboxes of a run that was killed and never resumed.
constexpr double kIdleSeconds = 600;

Json LineJson(const CommandLine& line) {
  const auto* script = std::get_if<std::string>(&line);
  return script != nullptr ? Json(*script) : ListJson(std::get<Words>(line));
}

object MapJson(const StringMap& strings, object json = {}) {
  for (const auto& [name, value] : strings) json[name] = value;
  return json;
}

void PutContext(object& json, const ProcessContext& context) {
  json["env"] = MapJson(context.env);
  if (!context.cwd.empty()) json["cwd"] = context.cwd;
  if (!context.user.empty()) json["user"] = context.user;
}

void PutLine(object& json, const char* name, const std::optional<CommandLine>& line) {
  if (line) json[name] = LineJson(*line);
}

// What a result line keeps of a command's result.
Json Digested(const Json& result) {
  if (result.is_null()) return nullptr;
  std::string output;
  for (const char* stream : {"stdout", "stderr"}) {
    output += LastBytes(cli::BytesOf(result, stream).value_or(""), kKeptOutput);
  }
  return {{"outcome", Member(result, "outcome")},
          {"exit_code", Member(result, "exit_code")},
          {"duration", Tidy(cli::NumberOf(result, "duration"))},
          {"output", output}};
}

class TrialRun {
 public:
  TrialRun(Client& client, const Trial& trial, const Json& image)
      : client_(client), trial_(trial), plan_(trial.plan), file_(trial.task.file), image_(image) {}

  Result<object> Run() {
    // A create that is given up may still take effect, and then nobody would stop the sandbox.
    client_.Options().finish_requests = true;
    const Result<Json> sandbox = client_.Call("POST", "/v1/sandboxes", SandboxJson());
    client_.Options().finish_requests = false;
    if (!sandbox) return Fail("create the sandbox", sandbox.error());
    const std::string id = TextOf(*sandbox, "id");
    path_ = "/v1/sandboxes/" + cli::UrlEscape(id);
    line_["sandbox"] = id;
    const Result<> done = trial_.agent == Agent::kLeaks ? FindLeaks() : ActAndGrade();
    cli::Discard(client_, id);
    DSEC_TRY(Result<>(done));
    return std::move(line_);
  }

 private:
  Json Rules(const Words& rules, Words more = {}) const {
    for (const std::string& rule : rules) {
      const Words& meant = rule == "*" ? plan_.public_rules : Words{rule};
      more.insert(more.end(), meant.begin(), meant.end());
    }
    return ListJson(more);
  }

  bool HasEntrypoint() const { return !cli::ListOf(image_, "entrypoint").empty(); }

  object SandboxJson() const {
    const SandboxSpec& spec = file_.sandbox;
    object json = {{"op_id", RandomHex(16)},
                   {"image", TextOf(image_, "name")},
                   {"layers", ListJson(plan_.layers)},
                   {"network", Rules(spec.network)},
                   {"secrets", MapJson(spec.secrets, plan_.secrets)},
                   {"job", plan_.job},
                   {"stop_after", kIdleSeconds}};
    json["labels"] = MapJson({{kRunLabel, trial_.run_id}, {"task", trial_.task.folder.name}});
    PutContext(json, spec.context);
    Put(json, "cpus", spec.cpus);
    Put(json, "memory_mb", spec.memory_mb);
    Put(json, "disk_mb", spec.disk_mb);
    PutLine(json, "ready", spec.ready);
    Put(json, "ready_timeout", spec.ready_timeout);
    if (HasEntrypoint()) {
      // As under Harbor, which replaces only the image's CMD.
      boost::json::array start = cli::ListOf(image_, "entrypoint");
      start.insert(start.end(), {"sh", "-c", "sleep infinity"});
      json["start"] = std::move(start);
    }
    return json;
  }

  object VerifyJson() const {
    const VerifySpec& spec = file_.verify;
    object json = {{"op_id", RandomHex(16)},
                   {"command", LineJson(spec.command)},
                   {"timeout", *spec.timeout * plan_.timeout_multiplier},
                   {"protect", ListJson(spec.protect)},
                   {"layers", ListJson(spec.layers)},
                   {"hooks", ListJson(spec.hooks)},
                   {"network", Rules(spec.network)}};
    json["ports"] = boost::json::array(spec.ports.begin(), spec.ports.end());
    PutContext(json, spec.context);
    if (!spec.mode.empty()) json["mode"] = spec.mode;
    Put(json, "take", spec.take);
    if (spec.must_pass) json["must_pass"] = ListJson(*spec.must_pass);
    if (HasEntrypoint() && !file_.no_start) json["start"] = true;
    PutLine(json, "start", spec.start);
    PutLine(json, "ready", spec.ready);
    Put(json, "ready_timeout", spec.ready_timeout);
    return json;
  }

  object AgentJson() const {
    const bool solves = trial_.agent == Agent::kSolution;
    object json = {{"op_id", RandomHex(16)},
                   {"command", ListJson(solves ? *trial_.task.solution : plan_.command)},
                   {"merge_stderr", true},
                   {"max_output", kKeptOutput}};
    StringMap env = solves ? file_.solution_env : StringMap();
    env["DSEC_TASK"] = trial_.task.folder.name;
    env["DSEC_ATTEMPT"] = std::to_string(trial_.attempt);
    json["env"] = MapJson(env, plan_.env);
    if (!solves) json["stdin"] = trial_.task.instruction;
    if (!file_.agent_user.empty()) json["user"] = file_.agent_user;
    if (file_.agent_timeout) json["timeout"] = *file_.agent_timeout * plan_.timeout_multiplier;
    return json;
  }

  std::string Part(const char* name) const { return trial_.task.folder.path + "/" + name; }
  bool Has(const char* name) const { return access(Part(name).c_str(), F_OK) == 0; }

  Result<> Place(const std::string& source, const std::string& folder) {
    return client_.Retry([&]() -> Result<> {
      DSEC_LET(cli::Reader tar, cli::TarOfContents(source)());
      DSEC_TRY(client_.Open({.method = "PUT",
                             .path = path_ + "/archive?path=" + cli::UrlEscape(folder),
                             .content_type = "application/x-tar",
                             .stream = std::move(tar)}));
      return {};
    });
  }

  Result<> Prepare() {
    // Harbor's agents and tests count on these, whichever user they run as.
    const char* logs = "mkdir -p /logs/agent /logs/artifacts /logs/verifier && chmod 777 /logs/*";
    DSEC_TRY(client_.Call("POST", path_ + "/exec",
                          {{"op_id", RandomHex(16)}, {"command", logs}, {"user", "0"}}));
    // Later its absence could be the agent's doing, and would be scored. A toolkit may bring it.
    const VerifySpec& grader = file_.verify;
    if (!grader.context.user.empty() && grader.layers.empty()) {
      DSEC_TRY(client_.Call(
          "POST", path_ + "/exec",
          {{"op_id", RandomHex(16)}, {"command", ":"}, {"user", grader.context.user}}));
    }
    if (trial_.agent == Agent::kSolution) DSEC_TRY(Place(Part("solution"), "/solution"));
    if (!plan_.upload.empty()) DSEC_TRY(Place(plan_.upload, "/agent"));
    const Json rules = Rules(file_.agent_network, plan_.network);
    if (rules == Rules(file_.sandbox.network)) return {};
    DSEC_TRY(client_.Call("PUT", path_ + "/network", object{{"network", rules}}));
    return {};
  }

  Result<Json> Grade() {
    if (trial_.agent != Agent::kIdle) {
      const Result<Json> acted = client_.Call("POST", path_ + "/exec", AgentJson());
      if (!acted) return Fail("run the agent", acted.error());
      line_["agent_result"] = Digested(*acted);
    }
    const cli::TarMaker tests = Has("tests") ? cli::TarOfContents(Part("tests")) : cli::TarMaker();
    const Result<Json> result = cli::PostWithTar(client_, path_ + "/verify", VerifyJson(), tests);
    if (!result) return Fail("grade", result.error());
    return Member(*result, "verdict");
  }

  Result<> ActAndGrade() {
    if (const Result<> ready = Prepare(); !ready) return Fail("prepare the sandbox", ready.error());
    const Result<Json> verdict = Grade();
    // An agent that breaks its sandbox must not have the attempt thrown away.
    if (!verdict && Describe(verdict.error().code).fault == Fault::kWorkload) {
      line_["status"] = "missing";
      line_["detail"] = verdict.error().message;
      return {};
    }
    if (!verdict) return Fail(verdict.error());
    for (const char* name : {"status", "reward", "rewards", "detail", "findings"}) {
      line_[name] = Member(*verdict, name);
    }
    if (line_["reward"].is_number()) line_["reward"] = Tidy(cli::NumberOf(*verdict, "reward"));
    line_["grader_result"] = Digested(Member(*verdict, "result"));
    // The verdict stands without them.
    const Result<Json> events = client_.Call("GET", path_ + "/events");
    line_["events"] = events ? Member(*events, "events") : Json();
    return {};
  }

  Result<> FindLeaks() {
    Words answers;
    for (const char* name : {"tests", "solution"}) {
      if (Has(name)) answers.push_back(Part(name));
    }
    const Result<Json> result = cli::PostWithTar(client_, path_ + "/leaks", object(),
                                                 cli::TarOfEach(answers, file_.visible));
    if (!result) return Fail("look for leaks", result.error());
    line_["status"] = "checked";
    line_["findings"] = cli::ListOf(*result, "findings");
    return {};
  }

  Client& client_;
  const Trial& trial_;
  const EvalPlan& plan_;
  const TaskFile& file_;
  const Json& image_;
  std::string path_;
  object line_;
};

}  // namespace

const char* NameOf(Agent agent) {
  constexpr std::array kNames = {"solution", "idle", "command", "leaks"};
  return kNames.at(static_cast<size_t>(agent));
}

Result<object> RunTrial(Client& client, const Trial& trial, const Json& image) {
  return TrialRun(client, trial, image).Run();
}

}  // namespace dsec::eval
