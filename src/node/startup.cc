#include "node/startup.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/clock.h"
#include "base/text.h"
#include "metrics/catalog.h"
#include "model/composition.h"
#include "node/commands.h"
#include "node/files.h"
#include "node/masking.h"
#include "node/network.h"

namespace dsec::node {
namespace {

constexpr const char* kService = "start";
static_assert(kPathWithoutImage == wire::kDefaultPath);

std::string LastWords(const CommandResult& result, const StringMap& secrets) {
  constexpr size_t kQuoted = 2000;
  const std::string output = Masked(result.out.kept + result.err.kept, secrets);
  const std::string_view end = LastBytes(Trim(output), kQuoted);
  const std::string how = result.exit_code ? fmt::format("exit status {}", *result.exit_code)
                                           : std::string(NameOf(result.outcome));
  return end.empty() ? how : fmt::format("{}: {}", how, end);
}

// One that exits with 0 has put itself in the background.
Task<> RequireService(const Use& box, const SandboxSpec& spec) {
  const Result<CommandResult> ended = co_await Wait(box, kService, 0);
  if (!ended && ended.error().code == Code::kStillRunning) co_return Ok();
  if (!ended) co_return Fail(ended.error());
  if (ended->exit_code == 0) co_return Ok();
  co_return Fail(Code::kNotReady,
                 "the start command ended with " + LastWords(*ended, spec.secrets));
}

// The first seconds for which the node keeps the sandbox waiting are given back, so that a short
// ready_timeout on a busy node still ends in the workload's own answer.
Task<> AwaitReady(const Use& box, const SandboxSpec& spec, Command probe, bool has_service) {
  constexpr double kLongestPause = 0.25;
  constexpr double kMostGivenBack = 2;
  const double patience = spec.ready_timeout.value_or(box->host.settings.sandbox.ready_timeout);
  DSEC_CO_LET(const auto guard, LayerGuard::Open(*box));
  const double start = SteadyTime();
  double stalled = 0;
  const auto left = [&] {
    return start + patience + std::min(stalled, kMostGivenBack) - SteadyTime();
  };
  std::string last_words;
  // However short the time, it is asked once.
  for (double pause = 0.005; last_words.empty() || left() > 0;
       pause = std::min(pause * 1.5, kLongestPause)) {
    const double asked_at = SteadyTime();
    probe.timeout = std::max(left(), kLongestPause);
    const Result<CommandResult> result = co_await Exec(box, probe);
    if (!result && result.error().code == Code::kStalled) {
      stalled += SteadyTime() - asked_at;
      if (left() > 0) continue;
    }
    if (!result) co_return Fail(result.error());
    if (result->exit_code == 0) co_return Ok();
    if (has_service) DSEC_CO_TRY(co_await RequireService(box, spec));
    if (result->outcome != Outcome::kTimeout || last_words.empty()) {
      last_words = LastWords(*result, spec.secrets);
    }
    stalled += result->stalled;
    co_await Sleep(std::min(pause, left()));
  }
  // The start command may have been waiting while no probe ran.
  const double most_stalled = patience * box->host.settings.node.max_stall_share;
  const LayerWaits waits = guard->WaitsBetween(start, SteadyTime());
  DSEC_CO_TRY(guard->Check());
  if (waits.total > most_stalled || waits.stuck > kLongestPause) {
    co_return Fail(Code::kLayerUnavailable,
                   fmt::format("the ready command did not pass within {} s, while the sandbox's "
                               "layers waited for the store for {:.3f} s",
                               patience, waits.total));
  }
  const bool crowded = stalled - kMostGivenBack > most_stalled;
  co_return Fail(crowded ? Code::kStalled : Code::kNotReady,
                 fmt::format("the ready command did not pass within {} s{}; it last ended with {}",
                             patience, crowded ? " on a crowded node" : "", last_words));
}

}  // namespace

Result<Blueprint> Compose(const SandboxSpec& spec, const std::vector<ImageInfo>& images,
                          const Limits& limits, const ImageSettings& settings) {
  DSEC_LET(const ImageInfo base, Flatten(images, settings));
  Blueprint blueprint{
      .plan = {.backend = spec.backend, .limits = limits, .latency = spec.qos == "latency"},
      .context = base.context,
      .start = spec.start,
      .image = base};
  for (const LayerInfo& layer : base.layers) blueprint.plan.layers.push_back(layer.digest);
  ProcessContext& context = blueprint.context;
  for (const auto& [name, value] : spec.context.env) context.env[name] = value;
  if (!spec.context.user.empty()) context.user = spec.context.user;
  if (!spec.context.cwd.empty()) context.cwd = spec.context.cwd;
  if (!context.cwd.starts_with('/')) context.cwd.insert(0, "/");

  // Debian's /etc/profile resets PATH, and then reads this folder.
  if (const auto path = context.env.find("PATH"); path != context.env.end()) {
    blueprint.plan.files["/etc/profile.d/00-dsec-path.sh"] =
        "export PATH=" + ShellQuote(path->second) + "\n";
  }
  if (spec.start_image_command) {
    std::vector<std::string> argv = base.entrypoint;
    argv.insert(argv.end(), base.cmd.begin(), base.cmd.end());
    if (argv.empty()) {
      return Fail(Code::kInvalidArgument, "start is true, but the image has no ENTRYPOINT or CMD");
    }
    blueprint.start = argv;
  }
  return blueprint;
}

Task<> Initialise(Use box, const SandboxSpec& spec, const Blueprint& blueprint) {
  metrics::CreateSteps steps(blueprint.plan.backend,
                             !blueprint.plan.origin && !blueprint.plan.carry);
  const ProcessContext& context = blueprint.context;
  Message configure(Kind::kConfigure);
  configure.Add(Tag::kCwd, context.cwd).Add(Tag::kUser, context.user);
  AddVariables(configure, Tag::kEnv, context.env);
  AddVariables(configure, Tag::kSecret, spec.secrets);
  DSEC_CO_TRY(co_await Link::Ask(*box, configure));
  steps.End("guest");
  if (!box->record.info.network.empty()) {
    DSEC_CO_TRY(co_await ApplyNetwork(*box, box->record.info.network));
    steps.End("network");
  }

  // A fork stays as the original was, even if that has lost its user or its directory.
  const bool is_new = !blueprint.plan.origin;
  if (is_new && !context.user.empty()) {
    const FileRef root{"/", context.user};
    DSEC_CO_TRY(co_await Stat(box, root));
  }
  if (is_new && context.cwd != "/") {
    const FileRef directory{context.cwd};
    DSEC_CO_TRY(co_await Change(box, Kind::kMakeDirectory, directory));
  }
  if (blueprint.running) co_return Ok();
  if (blueprint.start) {
    const Command service{.op_id = kService, .line = *blueprint.start};
    DSEC_CO_TRY(co_await Spawn(box, service));
  }
  steps.End("setup");
  if (!spec.ready) co_return Ok();
  const Command probe{.line = *spec.ready, .max_output = 16 << 10};
  DSEC_CO_TRY(co_await AwaitReady(box, spec, probe, blueprint.start.has_value()));
  steps.End("ready");
  co_return Ok();
}

}  // namespace dsec::node
