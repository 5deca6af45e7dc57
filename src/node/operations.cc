#include "node/operations.h"

#include "node/masking.h"

namespace dsec::node {
namespace {

Json LineJson(const std::optional<CommandLine>& line) {
  if (!line) return {"null"};
  Json json;
  std::visit([&](const auto& form) { AppendJson(json.text, form); }, *line);
  return json;
}

void AddConcealed(JsonObject& object, const ProcessContext& context, const StringMap& secrets) {
  StringMap env;
  for (const auto& [name, value] : context.env)
    env[Conceal(name, secrets)] = Conceal(value, secrets);
  object.Add("cwd", Conceal(context.cwd, secrets))
      .Add("user", Conceal(context.user, secrets))
      .Add("env", env);
}

Json ConcealedList(const std::vector<std::string>& texts, const StringMap& secrets) {
  return LineJson(Concealed(CommandLine(texts), secrets));
}

JsonObject RunOptions(const Command& command, const StringMap& secrets) {
  JsonObject object;
  object.Add("command", LineJson(Concealed(command.line, secrets)))
      .Add("timeout", command.timeout)
      .Add("max_output", command.max_output)
      .Add("merge_stderr", command.merge_stderr);
  return object;
}

}  // namespace

Operation DescribeCreate(const Record& record) {
  const SandboxInfo& info = record.info;
  JsonObject object;
  object.Add("image", info.image)
      .Add("image_digest", info.image_digest)
      .Add("layers", info.layers)
      .Add("layer_digests", info.layer_digests)
      .Add("backend", info.backend)
      .Add("cpus", info.limits.cpus)
      .Add("memory_mb", info.limits.memory_mb)
      .Add("disk_mb", info.limits.disk_mb)
      .Add("max_tasks", info.limits.max_tasks)
      .Add("network", record.first_network)
      .Add("qos", info.qos)
      .Add("pause_after", info.pause_after)
      .Add("stop_after", info.stop_after)
      .Add("max_lifetime", info.max_lifetime)
      .Add("job", info.job)
      .Add("worker", info.worker)
      .Add("labels", info.labels)
      .Add("secret_names", info.secret_names)
      .Add("start", LineJson(record.start))
      .Add("ready", LineJson(record.ready))
      .Add("ready_timeout", record.ready_timeout)
      .Add("forked_from",
           record.forked_from.empty() ? std::nullopt : std::optional(record.forked_from));
  ProcessContext context = info.context;
  for (const auto& [name, value] : record.concealed_env) context.env[name] = value;
  AddConcealed(object, context, {});
  return {"create", "", object.Finish()};
}

Operation DescribeStop(const SandboxInfo& info) {
  return {"stop", "",
          JsonObject().Add("state", NameOf(info.state)).Add("reason", info.reason).Finish()};
}

Operation DescribePause(Pauser pauser) {
  return {"pause", "", JsonObject().Add("by", NameOf(pauser)).Finish()};
}

Operation DescribeResume() { return {"resume", "", {"{}"}}; }

Operation DescribeCommand(std::string op, const Command& command, const StringMap& secrets) {
  JsonObject object = RunOptions(command, secrets);
  AddConcealed(object, command.context, secrets);
  std::optional<Json> terminal;
  if (const auto& size = command.terminal) {
    terminal = JsonObject().Add("rows", size->rows).Add("cols", size->cols).Finish();
  }
  object.Add("stdin_open", command.keep_input_open)
      .Add("lossless", command.lossless)
      .Add("pty", terminal);
  return {std::move(op), command.op_id, object.Finish()};
}

Operation DescribeShellRun(const std::string& shell, const Command& command,
                           const StringMap& secrets) {
  return {"shell_run", command.op_id, RunOptions(command, secrets).Add("shell", shell).Finish()};
}

Operation DescribeShell(std::string op_id, const ProcessContext& context,
                        const StringMap& secrets) {
  JsonObject object;
  AddConcealed(object, context, secrets);
  return {"shell_open", std::move(op_id), object.Finish()};
}

Operation DescribeFile(std::string op, const FileRef& file, const FileDetails& details,
                       const StringMap& secrets) {
  JsonObject object;
  object.Add("path", Conceal(file.path, secrets)).Add("user", Conceal(file.user, secrets));
  if (!file.owner.empty()) object.Add("owner", Conceal(file.owner, secrets));
  if (op == "write") object.Add("mode", details.mode);
  if (op == "move") object.Add("target", Conceal(details.target, secrets));
  return {std::move(op), file.op_id, object.Finish()};
}

Operation DescribeVerify(const VerifySpec& spec, const StringMap& secrets) {
  JsonObject object;
  object.Add("mode", spec.mode)
      .Add("command", LineJson(Concealed(spec.command, secrets)))
      .Add("timeout", spec.timeout)
      .Add("take", spec.take.empty() ? Json{"null"} : ConcealedList(spec.take, secrets))
      .Add("protect", ConcealedList(spec.protect, secrets))
      .Add("layers", spec.layers)
      .Add("hooks", ConcealedList(spec.hooks, secrets))
      .Add("must_pass", spec.must_pass ? ConcealedList(*spec.must_pass, secrets) : Json{"null"})
      .Add("network", spec.network)
      .Add("start",
           spec.start_as_original ? Json{"true"} : LineJson(Concealed(spec.start, secrets)))
      .Add("ready", LineJson(Concealed(spec.ready, secrets)))
      .Add("ready_timeout", spec.ready_timeout)
      .Add("ports", spec.ports);
  AddConcealed(object, spec.context, secrets);
  return {"verify", spec.op_id, object.Finish()};
}

bool OutlivesServer(std::string_view op) {
  return op == "exec" || op == "spawn" || op == "shell_run";
}

}  // namespace dsec::node
