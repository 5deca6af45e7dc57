#include "workflow/calls/sandboxed_calls.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "backend/fncall/call_checks.h"
#include "backend/fncall/call_image.h"
#include "base/log.h"
#include "base/sha256.h"
#include "metrics/catalog.h"
#include "model/composition.h"
#include "workflow/calls/visit.h"

namespace dsec::calls {
namespace {

using fncall::Job;

// A call keeps its sandbox in use and then stops it, so these two end only those of a server that
// was killed. The second is beyond the timeout, for a guest that claims to be busy.
constexpr double kIdleLimit = 5;
constexpr double kSpareLifetime = 600;

struct Site {
  SandboxService& sandboxes;
  const Settings& settings;
  Gate places;
};

// What the names of a program's image and layers stood for when it was compiled.
struct Environment {
  std::vector<std::string> digests;
  std::string path;
};

class Sandboxed : public Executable {
 public:
  Sandboxed(Site& site, Caller caller, Program program, Environment environment)
      : site_(site),
        language_(site.settings.languages.at(program.language)),
        caller_(std::move(caller)),
        program_(std::move(program)),
        environment_(std::move(environment)) {
    program_.files[language_.file] = std::move(program_.code);
  }

  Task<> Compile(Job job) {
    DSEC_CO_LET(compilation_, co_await InNewSandbox(job));
    co_return Ok();
  }

  const std::optional<CallResult>& Compilation() const override { return compilation_; }

  Task<CallResult> Run(RunSpec spec) override {
    DSEC_CO_LET(Job job, fncall::JobToRun(std::move(spec), language_, site_.settings));
    DSEC_CO_LET(CallResult result, co_await InNewSandbox(job));
    metrics::All().calls.Add({program_.backend, NameOf(result.command.outcome)});
    co_return result;
  }

  std::string EnvironmentDigest() const override {
    return Sha256Hex(fmt::format("{} {} {} {} {}", program_.backend, environment_.digests,
                                 language_.compile, language_.run, program_.env));
  }

 private:
  SandboxSpec SpecFor(const Job& job) const {
    return {.image = program_.image,
            .layers = program_.layers,
            .backend = program_.backend,
            .cpus = site_.settings.call.cpus,
            .memory_mb = job.memory >> 20,
            .max_tasks = site_.settings.call.max_tasks,
            .network = program_.network,
            .pause_after = kForever,
            .stop_after = kIdleLimit,
            .max_lifetime = job.timeout + kSpareLifetime,
            .labels = {{"dsec.call", program_.language}}};
  }

  Task<CallResult> InNewSandbox(Job& job) {
    job.env = program_.env;
    job.network = program_.network;
    DSEC_CO_LET(const Gate::Pass pass,
                co_await metrics::Enter(site_.places, kForever, metrics::All().queued_calls));
    if (job.wanted && !job.wanted()) {
      co_return Fail(Code::kInvalidArgument, "the client no longer waits");
    }
    const SandboxSpec spec = SpecFor(job);
    DSEC_CO_LET(const SandboxInfo info, co_await site_.sandboxes.Create(caller_, spec));
    const SandboxRef box{caller_, info.id};
    Visit visit(site_.sandboxes, box, site_.settings.call.max_files_mb << 20);
    Result<CallResult> result = co_await Work(visit, info, job);
    const Result<SandboxInfo> stopped = co_await site_.sandboxes.Stop(box);
    if (!stopped) log::IfFailed("stop a call's sandbox", Fail(stopped.error()));
    if (result) co_return result;
    // Nobody knew of this sandbox, so another will do.
    if (result.error().code == Code::kSandboxLost) result.error().code = Code::kUnavailable;
    co_return fncall::CutShort(job, result.error());
  }

  Task<CallResult> Work(Visit& visit, const SandboxInfo& info, const Job& job) {
    std::vector<std::string> digests = info.layer_digests;
    digests.insert(digests.begin(), info.image_digest);
    if (digests != environment_.digests) {
      co_return Fail(Code::kUnavailable, "an image's name moved during the call");
    }
    DSEC_CO_TRY(co_await visit.Furnish(program_.files, compiled_));
    const Result<> present = co_await visit.Require(job.argv.front(), environment_.path);
    if (!present && present.error().code == Code::kUnsupported) {
      co_return Fail(
          fmt::format("the image {} lacks the language \"{}\"", program_.image, program_.language),
          present.error());
    }
    if (!present) co_return Fail(present.error());
    DSEC_CO_LET(CallResult result, co_await visit.Run(job));
    DSEC_CO_LET(result.files, co_await visit.Fetch(job.fetch));
    if (!job.keep_work_dir || result.command.exit_code != 0) co_return result;
    Result<std::string> tar = co_await visit.TakeWorkDir();
    if (!tar && tar.error().code == Code::kDiskFull) {
      const std::string& why = tar.error().message;
      co_return CallResult{.command = {.exit_code = 1, .err = {why, std::ssize(why)}}};
    }
    DSEC_CO_LET(compiled_, std::move(tar));
    co_return result;
  }

  Site& site_;
  const Language& language_;
  const Caller caller_;
  Program program_;
  const Environment environment_;
  std::optional<CallResult> compilation_;
  std::string compiled_;  // A tar of the working directory as the compiler left it.
};

class SandboxedCalls : public CallService {
 public:
  SandboxedCalls(CallService& quickest, SandboxService& sandboxes, ImageService& images,
                 Egress& egress, const Settings& settings)
      : quickest_(quickest),
        images_(images),
        egress_(egress),
        site_{sandboxes, settings,
              Gate("calls (call.max_running)", quickest.Parallelism(), settings.call.max_queued)} {}

  Task<std::shared_ptr<Executable>> Compile(Caller caller, Program program) override {
    if (program.backend.empty() || program.backend == "fncall") {
      return quickest_.Compile(std::move(caller), std::move(program));
    }
    return CompileInSandbox(std::move(caller), std::move(program));
  }

  int Parallelism() const override { return quickest_.Parallelism(); }

 private:
  Task<std::shared_ptr<Executable>> CompileInSandbox(Caller caller, Program program) {
    if (program.backend != "container" && program.backend != "microvm" && program.backend != "vm") {
      co_return Fail(
          Code::kInvalidArgument,
          fmt::format(R"(there is no backend "{:.64}": it is "fncall", "container", "microvm" )"
                      R"(or "vm")",
                      program.backend));
    }
    DSEC_CO_LET(Job job, fncall::JobToCompile(program, site_.settings));
    DSEC_CO_TRY(egress_.Check(program.network));
    DSEC_CO_LET(fncall::CallImage image,
                co_await fncall::ResolveImage(images_, caller, program, site_.settings));
    program.image = image.flat.name;
    program.wanted = nullptr;  // The executable may outlive this request.
    StringMap env = program.env;
    env.merge(image.flat.context.env);
    Environment environment{.digests = std::move(image.digests),
                            .path = env.emplace("PATH", kPathWithoutImage).first->second};
    auto executable = std::make_shared<Sandboxed>(site_, std::move(caller), std::move(program),
                                                  std::move(environment));
    if (!job.argv.empty()) DSEC_CO_TRY(co_await executable->Compile(std::move(job)));
    co_return executable;
  }

  CallService& quickest_;
  ImageService& images_;
  Egress& egress_;
  Site site_;
};

}  // namespace

std::unique_ptr<CallService> MakeSandboxedCalls(CallService& quickest, SandboxService& sandboxes,
                                                ImageService& images, Egress& egress,
                                                const Settings& settings) {
  return std::make_unique<SandboxedCalls>(quickest, sandboxes, images, egress, settings);
}

}  // namespace dsec::calls
