#include "node/verifier.h"

#include "base/text.h"
#include "metrics/catalog.h"
#include "node/black_box.h"
#include "node/checks.h"
#include "node/commands.h"
#include "node/files.h"
#include "node/masking.h"
#include "node/operations.h"
#include "node/recording.h"
#include "node/verdicts.h"
#include "workflow/verify/plan.h"
#include "workflow/verify/rewards.h"

namespace dsec::node {
namespace {

using Unlisted = std::shared_ptr<const Use>;

constexpr int64_t kGraderOutput = 1 << 20;

// The agent's files can keep a grader from starting in many ways. If those raised, an agent could
// have a bad rollout thrown away.
Result<Verdict> Unstarted(const char* what, Error error) {
  const bool ours = Describe(error.code).fault == Fault::kPlatform;
  if (ours || error.code == Code::kSandboxStopped || error.code == Code::kUnsupported)
    return Fail(std::move(error));
  return verify::Ungraded(Grading::kMissing, Fail(what, std::move(error)).value().message);
}

// One verification.
class Examination {
 public:
  Examination(Sandboxes& sandboxes, const Use& box, const VerifySpec& spec, StringMap secrets)
      : sandboxes_(sandboxes), box_(box), spec_(spec), secrets_(std::move(secrets)) {}

  // `images` are the sandbox's and then the toolkit's, fitted.
  Task<Verdict> Run(std::vector<ImageInfo> images, bool has_tests, ByteSource& tests) {
    const bool apart = spec_.mode == "black_box";
    DSEC_CO_LET(Blueprint clean, Draft(images));
    ProcessContext context = clean.context;
    if (spec_.context.cwd.starts_with('/')) context.cwd = spec_.context.cwd;
    for (const auto& [name, value] : spec_.context.env) context.env[name] = value;
    DSEC_CO_LET(carry_, verify::CarryFor(spec_, context, box_->host.settings.verify));
    carry_->from = box_->record.handle;

    clean.plan.carry = apart ? std::make_shared<Carry>() : carry_;
    clean.plan.carry->emptied = {std::string(kVerdictDir)};
    if (has_tests) clean.plan.carry->emptied.emplace_back(kTestsDir);
    for (size_t i = 1; i < images.size() && !apart; ++i) {
      for (const LayerInfo& layer : images[i].layers) carry_->toolkit.push_back(layer.digest);
    }
    images.resize(1);
    DSEC_CO_LET(Blueprint worked, apart ? Draft(images) : clean);
    worked.plan.carry = carry_;
    worked.source = &*box_;

    const Result<Unlisted> subject = co_await Start(worked);
    if (!subject) co_return Unstarted("the agent's files could not be run", subject.error());
    Unlisted grader = *subject;
    std::shared_ptr<BlackBox> bridge;
    if (apart) {
      DSEC_CO_LET(grader, co_await Start(clean));
      DSEC_CO_LET(bridge, co_await BlackBox::Open(*grader, **subject, spec_.ports));
    }
    co_return co_await Grade(*grader, has_tests ? &tests : nullptr, bridge.get());
  }

  std::vector<Finding> Findings() const { return carry_->findings; }

 private:
  Result<Blueprint> Draft(const std::vector<ImageInfo>& images) const {
    return Compose({.backend = box_->record.info.backend, .qos = box_->record.info.qos}, images,
                   box_->record.info.limits, box_->host.settings.image);
  }

  Task<Unlisted> Start(Blueprint blueprint) {
    const Record& original = box_->record;
    SandboxSpec spec{.secrets = secrets_};
    if (blueprint.source != nullptr) {
      const bool same = spec_.start_as_original;
      blueprint.start = same ? Revealed(original.start, secrets_) : spec_.start;
      spec.ready = same && !spec_.ready ? Revealed(original.ready, secrets_) : spec_.ready;
      spec.ready_timeout =
          same && !spec_.ready_timeout ? original.ready_timeout : spec_.ready_timeout;
    }
    Record record{
        .info = original.info, .layer_digests = blueprint.plan.layers, .image = blueprint.image};
    record.info.id += "-" + RandomHex(4);
    record.info.network = spec_.network;
    record.info.stop_after.reset();
    record.info.pause_after.reset();
    record.info.max_lifetime.reset();
    record.info.deadline_at.reset();
    co_return co_await sandboxes_.StartUnlisted(box_, std::move(record), spec, blueprint);
  }

  Task<Verdict> Grade(Use grader, ByteSource* tests, BlackBox* bridge) {
    if (tests != nullptr) {
      const FileRef folder{std::string(kTestsDir)};
      const Result<> placed =
          co_await Upload(grader, Kind::kWriteArchive, folder, std::nullopt, *tests);
      const Code code = placed ? Code::kInternal : placed.error().code;
      // The agent's service could have filled the disk, or put something in the way.
      const bool alone =
          bridge != nullptr || !(spec_.start || spec_.ready || spec_.start_as_original);
      if (alone && (code == Code::kInvalidArgument || code == Code::kDiskFull)) {
        co_return Fail("tests", {Code::kInvalidArgument, placed.error().message});
      }
      if (!placed) co_return Unstarted("the tests could not be placed", placed.error());
    }
    const Command command{.line = spec_.command,
                          .context = spec_.context,
                          .timeout = spec_.timeout,
                          .max_output = kGraderOutput};
    Result<CommandResult> result = co_await Exec(grader, command);
    if (!result) co_return Unstarted("the grader's command did not start", result.error());
    if (bridge != nullptr) DSEC_CO_TRY(co_await bridge->Audit(*result));
    co_return co_await ReadVerdict(grader, spec_, std::move(*result));
  }

  Sandboxes& sandboxes_;
  const Use& box_;
  const VerifySpec& spec_;
  const StringMap secrets_;
  std::shared_ptr<Carry> carry_;
};

Result<VerifySpec> CheckVerifySpec(VerifySpec spec, const Host& host) {
  DSEC_LET(spec.op_id, CheckOpId(spec.op_id));
  DSEC_LET(spec, verify::Complete(std::move(spec), host.settings.verify));
  for (const auto& line : {std::optional(spec.command), spec.start, spec.ready}) {
    if (!line) continue;
    DSEC_TRY(CheckCommand({.line = *line, .context = spec.context, .timeout = spec.timeout}, 0));
  }
  DSEC_TRY(CheckSeconds("ready_timeout", spec.ready_timeout));
  DSEC_TRY(host.egress.Check(spec.network));
  return spec;
}

}  // namespace

Task<Verdict> Verifier::Verify(SandboxRef ref, VerifySpec spec, ByteSource& tests) {
  DSEC_CO_LET(const Use box, co_await sandboxes_.EnterOrRecall(ref));
  DSEC_CO_LET(spec, CheckVerifySpec(std::move(spec), box->host));
  if (spec.start_as_original && !box->record.start) {
    co_return Fail(Code::kInvalidArgument, "start is true, but the sandbox was made without one");
  }
  const std::string key = spec.op_id + "\nverify";  // No op_id holds a line break.
  const Turns::Turn turn = co_await verifying_.Take(ref.id + key);
  DSEC_CO_TRY(co_await box->journal.Load());
  DSEC_CO_LET(const StringMap* secrets, co_await SecretsOf(*box));
  if (box->journal.Has(key)) {
    HashedSource hashed(tests);
    DSEC_CO_LET(const std::string digest, co_await hashed.DigestWith(verify::DigestOf(spec)));
    Result<Answer> stored = co_await box->journal.Read(key, digest, *secrets);
    if (stored) co_return ToVerdict(std::move(*stored));
    co_return stored.error().code == Code::kConflict ? wire::Clash(spec.op_id)
                                                     : Fail(stored.error());
  }
  if (!Alive(*box)) co_return Ended(box->record.info);

  // Grading changes nothing, so one that a crash cut short simply starts over.
  const Operation operation = DescribeVerify(spec, *secrets);
  const Journal::Claim none;
  DSEC_CO_LET(Recording recording, co_await Recording::Begin(*box, operation, false, none));
  RecordedContent recorded(*box, recording.Seq(), *secrets, tests);
  HashedSource hashed(recorded);
  Result<Verdict> verdict = co_await Examine(box, ref.caller, spec, hashed);
  if (verdict) {
    metrics::All().verdicts.Add({NameOf(verdict->status)});
    DSEC_CO_LET(std::string digest, co_await hashed.DigestWith(verify::DigestOf(spec)));
    if (box->journal.CheckRoom()) recording.SetClaim({key, std::move(digest)});
  }
  Answer answer = verdict ? ToAnswer(*verdict) : Done();
  co_await recording.End(verdict, std::move(answer));
  co_return verdict;
}

Task<Verdict> Verifier::Examine(Use box, Caller caller, const VerifySpec& spec,
                                HashedSource& tests) {
  DSEC_CO_LET(const StringMap* secrets, co_await SecretsOf(*box));
  DSEC_CO_LET(const bool has_tests, co_await tests.Any());
  std::vector<ImageInfo> images = {box->record.image};
  for (const std::string& name : spec.layers) {
    DSEC_CO_LET(images.emplace_back(), co_await images_.Inspect(caller, name));
  }
  DSEC_CO_LET(const ImageHold fitted, co_await images_.Fit(caller, images));
  Examination examination(sandboxes_, box, spec, *secrets);
  Result<Verdict> verdict = co_await examination.Run(images, has_tests, tests);
  if (!Alive(*box)) co_return Ended(box->record.info);  // And its graders were cut short.
  if (!verdict) {
    // Only the grader was lost, and another can take its place.
    if (verdict.error().code == Code::kSandboxLost) verdict.error().code = Code::kUnavailable;
    co_return verdict;
  }
  // Tests that break off are the caller's error, though they too could not be placed.
  DSEC_CO_TRY(co_await tests.Drain());
  verdict->detail = Masked(verdict->detail, *secrets);
  for (const auto& [name, value] : std::exchange(verdict->rewards, {})) {
    verdict->rewards[Masked(name, *secrets)] = value;
  }
  for (const auto& [kind, path, detail] : examination.Findings()) {
    verdict->findings.push_back({kind, Masked(path, *secrets), Masked(detail, *secrets)});
  }
  DSEC_CO_TRY(co_await sandboxes_.NoteVerdict(*box, *verdict));
  co_return verdict;
}

}  // namespace dsec::node
