#include "api/native/encode.h"

namespace dsec::native {
namespace {

JsonObject ResultFields(const CommandResult& result, bool truncated) {
  JsonObject object;
  object.Add("outcome", NameOf(result.outcome))
      .Add("exit_code", result.exit_code)
      .Add("signal", result.signal)
      .AddBytes("stdout", result.out.kept)
      .AddBytes("stderr", result.err.kept)
      .Add("stdout_total", result.out.total)
      .Add("stderr_total", result.err.total)
      .Add("truncated", truncated)
      .Add("duration", result.duration)
      .Add("cpu_time", result.cpu_time)
      .Add("stalled", result.stalled)
      .Add("paused", result.paused)
      .Add("shell_exited", result.shell_exited);
  return object;
}

bool IsTruncated(const CommandResult& result) {
  const auto cut = [](const Output& output) { return std::ssize(output.kept) < output.total; };
  return cut(result.out) || cut(result.err);
}

}  // namespace

Json Encode(const SandboxInfo& sandbox) {
  std::optional<Json> verdict;
  if (sandbox.verdict) {
    verdict = JsonObject()
                  .Add("status", NameOf(sandbox.verdict->status))
                  .Add("reward", sandbox.verdict->reward)
                  .Add("at", sandbox.verdict->at)
                  .Finish();
  }
  return JsonObject()
      .Add("id", sandbox.id)
      .Add("node", sandbox.node)
      .Add("project", sandbox.project)
      .Add("state", NameOf(sandbox.state))
      .Add("reason", sandbox.reason)
      .Add("image", sandbox.image)
      .Add("image_digest", sandbox.image_digest)
      .Add("layers", sandbox.layers)
      .Add("layer_digests", sandbox.layer_digests)
      .Add("backend", sandbox.backend)
      .Add("accelerator", sandbox.accelerator.name)
      .Add("accelerator_reason", sandbox.accelerator.reason)
      .Add("cpus", sandbox.limits.cpus)
      .Add("memory_mb", sandbox.limits.memory_mb)
      .Add("disk_mb", sandbox.limits.disk_mb)
      .Add("max_tasks", sandbox.limits.max_tasks)
      .Add("network", sandbox.network)
      .Add("qos", sandbox.qos)
      .Add("pause_after", sandbox.pause_after)
      .Add("stop_after", sandbox.stop_after)
      .Add("max_lifetime", sandbox.max_lifetime)
      .Add("deadline_at", sandbox.deadline_at)
      .Add("pause_at_deadline", sandbox.pause_at_deadline)
      .Add("job", sandbox.job)
      .Add("worker", sandbox.worker)
      .Add("labels", sandbox.labels)
      .Add("env", sandbox.context.env)
      .Add("cwd", sandbox.context.cwd)
      .Add("user", sandbox.context.user)
      .Add("secret_names", sandbox.secret_names)
      .Add("created_at", sandbox.created_at)
      .Add("paused_at", sandbox.paused_at)
      .Add("paused_by",
           sandbox.paused_by ? std::optional(NameOf(*sandbox.paused_by)) : std::nullopt)
      .Add("ended_at", sandbox.ended_at)
      .Add("verdict", verdict)
      .Finish();
}

Json Encode(const PauseReport& report) {
  return JsonObject()
      .Add("sandbox", Encode(report.sandbox))
      .Add("reclaimed", report.reclaimed)
      .Add("left", report.left)
      .Add("swapped", report.swapped)
      .Add("not_reclaimed", report.not_reclaimed)
      .Finish();
}

Json Encode(const JobInfo& job) {
  std::optional<Json> lease;
  if (job.lease) {
    lease = JsonObject()
                .Add("ttl", job.lease->ttl)
                .Add("expires_in", job.lease->expires_in)
                .Add("lapsed", job.lease->lapsed)
                .Finish();
  }
  return JsonObject()
      .Add("name", job.name)
      .Add("running", job.running)
      .Add("paused", job.paused)
      .Add("ended", job.ended)
      .Add("lease", lease)
      .Finish();
}

Json Encode(const JobRewards& rewards) {
  JsonObject statuses;
  for (const auto& [status, count] : rewards.statuses) statuses.Add(status, count);
  std::vector<Json> values;
  values.reserve(rewards.values.size());
  for (const auto& [reward, count] : rewards.values) {
    values.push_back(JsonObject().Add("reward", reward).Add("count", count).Finish());
  }
  return JsonObject()
      .Add("graded", rewards.graded)
      .Add("ungraded", rewards.ungraded)
      .Add("mean", rewards.mean)
      .Add("min", rewards.min)
      .Add("max", rewards.max)
      .Add("statuses", statuses.Finish())
      .Add("values", values)
      .Add("absent", std::vector<std::string>())
      .Finish();
}

Json Encode(const FileChange& change) {
  return JsonObject()
      .Add("path", change.path)
      .Add("change", NameOf(change.kind))
      .Add("type", NameOf(change.type))
      .Add("size", change.size)
      .Finish();
}

Json Encode(const CommandResult& result) {
  return ResultFields(result, IsTruncated(result)).Finish();
}

JsonObject RunFields(const CallResult& run) {
  JsonObject object = ResultFields(run.command, IsTruncated(run.command));
  object.Add("peak_memory", run.peak_memory);
  return object;
}

Json Encode(const ProcessInfo& process) {
  return JsonObject()
      .Add("id", process.id)
      .Add("pid", process.pid)
      .Add("command", process.command)
      .Add("running", process.running)
      .Add("pty", process.terminal)
      .Finish();
}

Json Encode(const FileInfo& file) {
  return JsonObject()
      .Add("name", file.name)
      .Add("type", NameOf(file.type))
      .Add("size", file.size)
      .Add("mode", file.mode)
      .Add("uid", file.uid)
      .Add("gid", file.gid)
      .Add("modified_at", file.modified_at)
      .Add("target", file.target)
      .Finish();
}

Json Encode(const ImageInfo& image) {
  std::vector<Json> layers;
  int64_t size = 0;
  for (const LayerInfo& layer : image.layers) {
    layers.push_back(JsonObject().Add("digest", layer.digest).Add("size", layer.size).Finish());
    size += layer.size;
  }
  return JsonObject()
      .Add("name", image.name)
      .Add("digest", image.digest)
      .Add("size", size)
      .Add("layers", layers)
      .Add("env", image.context.env)
      .Add("added_env", image.added_env)
      .Add("workdir", image.context.cwd)
      .Add("user", image.context.user)
      .Add("entrypoint", image.entrypoint)
      .Add("cmd", image.cmd)
      .Add("shell", image.shell)
      .Add("created_at", image.created_at)
      .Finish();
}

Json Encode(const Collected& collected) {
  return JsonObject()
      .Add("layers", collected.layers)
      .Add("chunks", collected.chunks)
      .Add("bytes", collected.bytes)
      .Finish();
}

Json Encode(const StoreReport& report) {
  std::vector<Json> damage;
  damage.reserve(report.damage.size());
  for (const auto& [object, problem, images] : report.damage) {
    damage.push_back(
        JsonObject().Add("object", object).Add("problem", problem).Add("images", images).Finish());
  }
  return JsonObject()
      .Add("images", report.images)
      .Add("layers", report.layers)
      .Add("chunks", report.chunks)
      .Add("bytes", report.bytes)
      .Add("damage", damage)
      .Finish();
}

Json Encode(const LoadingStats& stats) {
  return JsonObject()
      .Add("chunks_fetched", stats.chunks_fetched)
      .Add("bytes_fetched", stats.bytes_fetched)
      .Add("bytes_loaded", stats.bytes_loaded)
      .Add("chunks_refetched", stats.chunks_refetched)
      .Add("fetch_retries", stats.fetch_retries)
      .Add("read_failures", stats.read_failures)
      .Add("cache_hits", stats.cache_hits)
      .Add("cache_damaged", stats.cache_damaged)
      .Add("cache_bytes", stats.cache_bytes)
      .Add("cache_limit", stats.cache_limit)
      .Add("layers_mounted", stats.layers_mounted)
      .Finish();
}

Json Encode(const SecurityEvent& event) {
  return JsonObject()
      .Add("kind", event.kind)
      .Add("target", event.target)
      .Add("detail", event.detail)
      .Add("count", event.count)
      .Add("first_at", event.first_at)
      .Add("last_at", event.last_at)
      .Finish();
}

Json Encode(const Finding& finding) {
  return JsonObject()
      .Add("kind", finding.kind)
      .Add("path", finding.path)
      .Add("detail", finding.detail)
      .Finish();
}

Json Encode(const Verdict& verdict) {
  JsonObject rewards;
  for (const auto& [name, value] : verdict.rewards) rewards.Add(name, value);
  return JsonObject()
      .Add("status", NameOf(verdict.status))
      .Add("reward", verdict.reward)
      .Add("rewards", rewards.Finish())
      .Add("detail", verdict.detail)
      .Add("result", verdict.result ? Encode(*verdict.result) : Json{"null"})
      .Add("findings", EncodeEach(verdict.findings))
      .Finish();
}

Json Encode(const Error& error, std::string_view request_id) {
  const CodeInfo& info = Describe(error.code);
  return JsonObject()
      .Add("code", info.name)
      .Add("message", error.message)
      .Add("fault", NameOf(info.fault))
      .Add("retryable", info.retryable)
      .Add("request_id", request_id)
      .Finish();
}

Json EncodeEvent(const OutputEvent& event) {
  if (const auto* chunk = std::get_if<OutputChunk>(&event)) {
    return JsonObject()
        .Add("type", "output")
        .Add("stream", chunk->stream == Stream::kStdout ? "stdout" : "stderr")
        .Add("offset", chunk->offset)
        .AddBytes("data", chunk->bytes)
        .Finish();
  }
  if (const auto* result = std::get_if<CommandResult>(&event)) {
    // The output went before it, and the offsets there show any gap.
    const Json fields = ResultFields(*result, false).Finish();
    return JsonObject().Add("type", "result").Add("result", fields).Finish();
  }
  return JsonObject().Add("type", "heartbeat").Finish();
}

Json EncodeEvent(const Progress& progress) {
  return JsonObject()
      .Add("type", "progress")
      .Add("step", progress.step)
      .Add("done", progress.done)
      .Add("total", progress.total)
      .Finish();
}

}  // namespace dsec::native
