#include <fmt/format.h>

#include <cmath>

#include "base/clock.h"
#include "base/files.h"
#include "base/json_text.h"
#include "base/log.h"
#include "metrics/activity.h"
#include "metrics/catalog.h"
#include "node/capture.h"
#include "node/checks.h"
#include "node/link.h"
#include "node/masking.h"
#include "node/sandboxes.h"
#include "node/worker_keys.h"

// The part of Sandboxes that starts them.
namespace dsec::node {
namespace {

std::optional<double> UnlessNever(double seconds) {
  return seconds > 0 && std::isfinite(seconds) ? std::optional(seconds) : std::nullopt;
}

SandboxInfo Describe(const SandboxSpec& spec, const Limits& limits,
                     const SandboxSettings& defaults) {
  SandboxInfo info{.image = spec.image,
                   .layers = spec.layers,
                   .backend = spec.backend,
                   .limits = limits,
                   .network = WholeRules(spec.network, spec.worker),
                   .qos = spec.qos,
                   .pause_after = UnlessNever(spec.pause_after.value_or(defaults.pause_after)),
                   .stop_after = UnlessNever(spec.stop_after.value_or(defaults.stop_after)),
                   .max_lifetime = UnlessNever(spec.max_lifetime.value_or(0)),
                   .pause_at_deadline = spec.pause_at_deadline,
                   .job = spec.job,
                   .worker = spec.worker,
                   .labels = spec.labels,
                   .context = spec.context};
  for (const auto& [name, value] : spec.secrets) info.secret_names.push_back(name);
  return info;
}

}  // namespace

Task<SandboxInfo> Sandboxes::Create(Caller caller, SandboxSpec spec) {
  DSEC_CO_LET(spec.op_id, CheckOpId(spec.op_id));
  DSEC_CO_TRY(ConfineToJob(spec, caller));
  const SandboxRef ref{caller, IdFor(caller, spec.op_id)};
  const Turns::Turn turn = co_await creating_.Take(ref.id);
  DSEC_CO_LET(const std::optional<Record> earlier, co_await Find(ref));
  if (!earlier) co_return co_await Build(ref, std::move(spec));
  if (earlier->request != DigestOf(spec)) co_return wire::Clash(spec.op_id);
  co_return earlier->info;
}

Task<SandboxInfo> Sandboxes::Build(SandboxRef ref, SandboxSpec spec) {
  const double start = SteadyTime();
  DSEC_CO_TRY(spec.clearance.value_or(Ok()));
  const std::string request = DigestOf(spec);
  DSEC_CO_LET(const std::string key_hash, spec.worker ? EquipWorker(spec, name_) : std::string());
  const Settings& settings = host_.settings;
  DSEC_CO_LET(const Limits limits,
              CheckSpec(spec, settings.sandbox.limits, host_.backend.Capacity()));
  metrics::CreateSteps steps(spec.backend);
  DSEC_CO_TRY(host_.egress.Check(CallersRules(spec.network, spec.worker)));
  std::vector<ImageInfo> images(1 + spec.layers.size());
  for (size_t i = 0; i < images.size(); ++i) {
    const std::string& name = i == 0 ? spec.image : spec.layers[i - 1];
    DSEC_CO_LET(images[i], co_await images_.Inspect(ref.caller, name));
  }
  DSEC_CO_LET(const ImageHold fitted, co_await images_.Fit(ref.caller, images));
  DSEC_CO_LET(const Blueprint blueprint, Compose(spec, images, limits, settings.image));

  Record record{.info = Describe(spec, limits, settings.sandbox),
                .request = request,
                .layer_digests = blueprint.plan.layers,
                .key_hash = key_hash,
                .image = blueprint.image,
                .laid_over = blueprint.plan.files,
                .start = Concealed(blueprint.start, spec.secrets),
                .ready = Concealed(spec.ready, spec.secrets),
                .ready_timeout = spec.ready_timeout};
  record.image.context = blueprint.context;
  for (const auto& [name, value] : spec.context.env) {
    std::string concealed = Conceal(value, spec.secrets);
    if (concealed != value) record.concealed_env[name] = std::move(concealed);
  }
  record.info.id = ref.id;
  record.info.node = name_;
  record.info.project = ref.caller.project;
  record.info.image_digest = images.front().digest;
  for (size_t i = 1; i < images.size(); ++i) record.info.layer_digests.push_back(images[i].digest);
  steps.End("image");
  DSEC_CO_LET(const auto allowed,
              co_await host_.allowance->Admit(ref.caller.project, Holding::Of(limits), &spec));
  steps.End("quota");
  const double deadline = SteadyTime() + (spec.may_queue ? settings.node.create_queue_timeout : 0);
  DSEC_CO_LET(Place place, co_await TakePlace(record.info, deadline));
  steps.End("admission");

  std::shared_ptr<Sandbox> sandbox;
  Result<> ready = co_await Launch(std::move(record), std::move(place), spec, blueprint, sandbox);
  metrics::CreateSteps last_step(spec.backend);
  if (ready) ready = CheckWorker(ref.caller);
  if (ready && spec.deadline) sandbox->record.info.deadline_at = DeadlineIn(*spec.deadline);
  if (ready) ready = co_await Remember(*sandbox);
  if (!ready) {
    if (sandbox) Abandon(*sandbox);
    co_return Unseen(ready.error());
  }
  Publish(sandbox);
  last_step.End("record");
  const double seconds = SteadyTime() - start;
  metrics::All().create_seconds.Observe({spec.backend}, seconds);
  metrics::OwnActivity().NoteCreate(WallTime(), ref.caller.project, seconds);
  log::Info("created",
            {{"sandbox", ref.id}, {"image", spec.image}, {"request_id", ref.caller.request_id}});
  co_return sandbox->record.info;
}

Task<Place> Sandboxes::TakePlace(const SandboxInfo& info, double deadline) {
  // Rounded, since a refusal quotes it.
  const auto left = [&] { return std::max(std::ceil((deadline - SteadyTime()) * 10) / 10, 0.0); };
  DSEC_CO_LET(Gate::Pass pass,
              co_await metrics::Enter(places_, left(), metrics::All().queued_for_places));
  DSEC_CO_LET(Admission::Ticket ticket, co_await host_.admission.Enter(info, left()));
  co_return Place{std::move(pass), std::move(ticket)};
}

Result<> Sandboxes::CheckWorker(const Caller& caller) const {
  const auto alive = [&](const auto& named) {
    const std::shared_ptr<Sandbox> worker = named.second.lock();
    return worker && worker->record.info.id == caller.worker && Alive(*worker);
  };
  if (!caller.worker.starts_with(name_) || std::ranges::any_of(workers_, alive)) return {};
  return Fail(Code::kUnauthenticated, "the worker whose key this is has ended");
}

Task<> Sandboxes::Launch(Record record, Place place, const SandboxSpec& spec,
                         const Blueprint& blueprint, std::shared_ptr<Sandbox>& sandbox) {
  std::optional<Gate::Pass> turn;
  if (blueprint.plan.origin || blueprint.source != nullptr) {
    DSEC_CO_LET(turn, co_await copying_.Enter(kForever));
  }
  Task<std::string> start = blueprint.source != nullptr
                                ? StartFrom(*blueprint.source, blueprint.plan)
                                : host_.backend.Start(blueprint.plan);
  DSEC_CO_LET(record.handle, co_await std::move(start));
  turn.reset();
  record.info.accelerator = host_.backend.AcceleratorOf(record.handle);
  record.relayed = false;
  record.network_mended_at = 0;
  record.events.clear();
  record.info.verdict.reset();
  record.first_network = record.info.network;
  // What it was copied from may have been paused meanwhile.
  record.info.state = SandboxState::kRunning;
  record.info.paused_at.reset();
  record.info.paused_by.reset();
  record.info.created_at = Tidy(WallTime());
  record.launched_at = Tidy(SteadyTime());
  sandbox = Admit(std::move(record), std::move(place));
  sandbox->secrets = spec.secrets;
  ended_journals_.Forget(sandbox->record.info.id);
  DSEC_CO_TRY(sandbox->journal.StartEmpty(DraftPath(sandbox->record.info.id)));
  const Use use(sandbox);
  co_return co_await Initialise(use, spec, blueprint);
}

Task<std::shared_ptr<const Use>> Sandboxes::StartUnlisted(Use owner, Record record,
                                                          const SandboxSpec& spec,
                                                          const Blueprint& blueprint) {
  const auto slot = owner->graders.emplace(owner->graders.end());
  Place place{places_.Force()};
  Result<> ready = co_await Launch(std::move(record), std::move(place), spec, blueprint, *slot);
  if (!Alive(*owner)) ready = Ended(owner->record.info);
  const auto end = [this, owner, slot](const Use* use) {
    if (*slot) Abandon(**slot);
    owner->graders.erase(slot);
    delete use;
  };
  if (ready) co_return std::shared_ptr<const Use>(new Use(*slot), end);
  end(nullptr);
  co_return Unseen(ready.error());
}

void Sandboxes::Publish(const std::shared_ptr<Sandbox>& sandbox) {
  live_[sandbox->record.info.id] = sandbox;
  Count(*sandbox);
  metrics::All().sandboxes_started.Add({sandbox->record.info.backend});
  sandbox->idle_since = SteadyTime();
  log::IfFailed("move a new journal", sandbox->journal.StartListing());
  sandbox->place.ticket->served = true;
  Schedule(*sandbox);
  WatchRelayFor(*sandbox);
  if (!Alive(*sandbox)) host_.loop.Start("end a sandbox", Settle(sandbox));
}

void Sandboxes::Abandon(Sandbox& sandbox) {
  sandbox.record.info.state = SandboxState::kStopped;
  sandbox.journal.Close();
  workers_.erase(sandbox.record.key_hash);
  if (sandbox.record.relayed) {
    host_.relay_callers.Post([this, handle = sandbox.record.handle] {
      const Result<SecurityEvents> ended = host_.egress.Events(handle, true);
      if (!ended) log::IfFailed("end a sandbox's network", Fail(ended.error()));
    });
  }
  log::IfFailed("stop a sandbox that did not start", host_.backend.Stop(sandbox.record.handle));
  log::IfFailed("remove a journal", RemoveTree(AT_FDCWD, sandbox.journal.Path()));
}

Failure Sandboxes::Unseen(Error error) {
  if (error.code == Code::kSandboxLost) error.code = Code::kUnavailable;
  return Fail(std::move(error));
}

}  // namespace dsec::node
