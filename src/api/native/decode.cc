#include "api/native/decode.h"

#include "api/native/fields.h"
#include "base/loop.h"

namespace dsec::native {
namespace {

namespace json = boost::json;

void ReadRunOptions(Fields& fields, Command& command) {
  fields.Optional("op_id", command.op_id)
      .Optional("timeout", command.timeout)
      .Optional("max_output", command.max_output)
      .Optional("merge_stderr", command.merge_stderr);
}

}  // namespace

Result<SandboxSpec> ConvertSandboxSpec(const json::object& object) {
  SandboxSpec spec;
  Fields fields(object);
  fields.Optional("op_id", spec.op_id)
      .Required("image", spec.image)
      .Optional("backend", spec.backend)
      .Optional("cpus", spec.cpus)
      .Optional("memory_mb", spec.memory_mb)
      .Optional("disk_mb", spec.disk_mb)
      .Optional("max_tasks", spec.max_tasks)
      .Optional("network", spec.network)
      .Optional("qos", spec.qos)
      .Optional("pause_after", spec.pause_after)
      .Optional("stop_after", spec.stop_after)
      .Optional("max_lifetime", spec.max_lifetime)
      .Optional("deadline", spec.deadline)
      .Optional("pause_at_deadline", spec.pause_at_deadline)
      .Optional("job", spec.job)
      .Optional("worker", spec.worker)
      .Optional("labels", spec.labels)
      .Optional("node_labels", spec.node_labels)
      .Optional("secrets", spec.secrets)
      .Optional("ready", spec.ready)
      .Optional("ready_timeout", spec.ready_timeout);
  ReadLayers(fields, "layers", spec.layers);
  ReadContext(fields, spec.context);
  ReadStart(fields, spec.start, spec.start_image_command);
  DSEC_TRY(fields.Finish());
  if (spec.pause_after == 0.0) spec.pause_after = kForever;
  if (spec.stop_after == 0.0) spec.stop_after = kForever;
  return spec;
}

Task<SandboxSpec> ReadSandboxSpec(JsonBody body) {
  DSEC_CO_LET(const json::object object, co_await ReadObject(body));
  co_return ConvertSandboxSpec(object);
}

Task<Command> ReadCommand(JsonBody body) {
  DSEC_CO_LET(const json::object object, co_await ReadObject(body));
  Command command;
  Fields fields(object);
  fields.Required("command", command.line)
      .Bytes("stdin", "stdin_encoding", command.input)
      .Optional("stdin_open", command.keep_input_open)
      .Optional("lossless", command.lossless)
      .Optional("pty", command.terminal);
  ReadRunOptions(fields, command);
  ReadContext(fields, command.context);
  DSEC_CO_TRY(fields.Finish());
  co_return command;
}

Task<ShellSpec> ReadShellSpec(JsonBody body) {
  DSEC_CO_LET(const json::object object, co_await ReadObject(body));
  ShellSpec spec;
  Fields fields(object);
  ReadContext(fields.Optional("op_id", spec.op_id), spec.context);
  DSEC_CO_TRY(fields.Finish());
  co_return spec;
}

Task<Command> ReadShellCommand(JsonBody body) {
  DSEC_CO_LET(const json::object object, co_await ReadObject(body));
  Command command;
  Fields fields(object);
  ReadRunOptions(fields.Required("command", command.line.emplace<std::string>()), command);
  DSEC_CO_TRY(fields.Finish());
  co_return command;
}

Task<std::optional<double>> ReadWaitTimeout(JsonBody body) {
  DSEC_CO_LET(const json::object object, co_await ReadObject(body));
  std::optional<double> timeout;
  DSEC_CO_TRY(Fields(object).Optional("timeout", timeout).Finish());
  co_return timeout;
}

Task<SignalSpec> ReadSignalSpec(JsonBody body) {
  DSEC_CO_LET(const json::object object, co_await ReadObject(body));
  SignalSpec spec;
  DSEC_CO_TRY(
      Fields(object).Optional("op_id", spec.op_id).Required("signal", spec.signal).Finish());
  co_return spec;
}

Task<TerminalSize> ReadTerminalSize(JsonBody body) {
  DSEC_CO_LET(const json::object object, co_await ReadObject(body));
  TerminalSize size;
  DSEC_CO_TRY(Fields(object).Required("rows", size.rows).Required("cols", size.cols).Finish());
  co_return size;
}

Task<PackSpec> ReadPackSpec(JsonBody body) {
  DSEC_CO_LET(const json::object object, co_await ReadObject(body));
  PackSpec spec;
  Fields fields(object);
  fields.Optional("op_id", spec.op_id).Required("name", spec.name).Optional("scrub", spec.scrub);
  DSEC_CO_TRY(fields.Finish());
  co_return spec;
}

Task<ForkSpec> ReadForkSpec(JsonBody body) {
  DSEC_CO_LET(const json::object object, co_await ReadObject(body));
  ForkSpec spec;
  Fields fields(object);
  fields.Optional("op_id", spec.op_id)
      .Optional("count", spec.count)
      .Optional("memory", spec.memory);
  DSEC_CO_TRY(fields.Finish());
  co_return spec;
}

Task<BuildSpec> ReadBuildSpec(JsonBody body) {
  const Result<json::object> object = co_await ReadObject(body);
  if (!object) co_return Fail("a build starts with one line of JSON", object.error());
  BuildSpec spec;
  Fields fields(*object);
  fields.Optional("dockerfile", spec.dockerfile)
      .Optional("args", spec.args)
      .Optional("target", spec.target)
      .Optional("no_cache", spec.no_cache)
      .Optional("network", spec.network)
      .Optional("cpus", spec.cpus)
      .Optional("memory_mb", spec.memory_mb)
      .Optional("disk_mb", spec.disk_mb);
  DSEC_CO_TRY(fields.Finish());
  co_return spec;
}

Task<bool> ReadDryRun(JsonBody body) {
  DSEC_CO_LET(const json::object object, co_await ReadObject(body));
  bool dry_run = false;
  DSEC_CO_TRY(Fields(object).Optional("dry_run", dry_run).Finish());
  co_return dry_run;
}

Task<std::vector<std::string>> ReadDiffIds(JsonBody body) {
  DSEC_CO_LET(const json::object object, co_await ReadObject(body));
  std::vector<std::string> diff_ids;
  Fields fields(object);
  if (!fields.IsPresent("diff_ids")) fields.NoteMissing("diff_ids");
  ReadLayers(fields, "diff_ids", diff_ids);
  DSEC_CO_TRY(fields.Finish());
  co_return diff_ids;
}

Task<double> ReadDeadline(JsonBody body) {
  DSEC_CO_LET(const json::object object, co_await ReadObject(body));
  double seconds = 0;
  DSEC_CO_TRY(Fields(object).Required("seconds", seconds).Finish());
  co_return seconds;
}

Task<double> ReadLeaseTime(JsonBody body) {
  DSEC_CO_LET(const json::object object, co_await ReadObject(body));
  double ttl = 0;
  DSEC_CO_TRY(Fields(object).Required("ttl", ttl).Finish());
  co_return ttl;
}

Task<> ReadNoFields(JsonBody body) {
  DSEC_CO_LET(const json::object object, co_await ReadObject(body));
  co_return Fields(object).Finish();
}

}  // namespace dsec::native
