#include "api/e2b/templates/workshop.h"

#include <fmt/core.h>

#include "api/e2b/templates/context.h"
#include "api/e2b/templates/script.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"

namespace dsec::e2b::templates {
namespace {

constexpr const char* kBase = "base";
constexpr double kTimeLimit = 2 * 3600;

class Job {
 public:
  Job(Workshop& workshop, Caller caller, Build& build, Recipe recipe)
      : workshop_(workshop),
        parts_(workshop.parts),
        caller_(std::move(caller)),
        build_(build),
        recipe_(std::move(recipe)) {}

  Task<> Run() {
    DSEC_CO_LET(const Gate::Pass pass, co_await workshop_.gate.Enter(kForever));
    deadline_ = SteadyTime() + kTimeLimit;
    DSEC_CO_TRY(CheckWanted());
    DSEC_CO_LET(const ImageHold hold, co_await parts_.images.BeginBuild(caller_));
    Result<> made = co_await Make();
    for (const std::string& draft : {base_name_, result_name_}) {
      const Result<bool> removed = co_await workshop_.catalog.Remove(caller_, draft);
      if (!removed) log::IfFailed("remove a build's draft", Fail(removed.error()));
    }
    if (!made) DSEC_CO_TRY(CheckWanted());
    co_return made;
  }

 private:
  Result<> CheckWanted() const {
    if (build_.deleted) return Fail(Code::kConflict, "the template was deleted");
    if (SteadyTime() > deadline_) return Fail(Code::kBuildFailed, "the build took over two hours");
    return {};
  }

  Task<> Make() {
    build_.step = "base";
    build_.journal.Say("FROM " + recipe_.image + recipe_.base_template);
    DSEC_CO_LET(const Entry base, co_await FindBase());
    // Under a name of our own, which cannot move and needs no quoting.
    DSEC_CO_TRY(co_await parts_.images.Name(caller_, base_name_, base.image));
    DSEC_CO_LET(script_, WriteScript(recipe_.steps, base_name_, base.image.context.user));
    DSEC_CO_LET(const ImageInfo image, co_await TakeSteps());

    build_.step = "finalize";
    Record& record = build_.record;
    record.start = recipe_.start;
    record.ready = ReadyCommandFor(recipe_.ready);
    if (!recipe_.base_template.empty() && recipe_.start.empty()) {
      record.start = base.record.start;
      if (recipe_.ready.empty()) record.ready = base.record.ready;
    }
    DSEC_CO_TRY(co_await TryOut());
    DSEC_CO_TRY(co_await workshop_.catalog.Keep(caller_, image, record));
    for (const std::string& tag : build_.tags) {
      DSEC_CO_TRY(CheckWanted());
      const Name name{record.id, tag};
      DSEC_CO_TRY(co_await workshop_.catalog.Publish(caller_, name, image, record));
    }
    co_return Ok();
  }

  Task<Entry> FindBase() {
    if (recipe_.image.empty()) {
      co_return co_await FindTemplate(workshop_, caller_, recipe_.base_template);
    }
    if (Name::Of(recipe_.image).Image() == "e2bdev/base:latest") {
      co_return co_await FindTemplate(workshop_, caller_, kBase);
    }
    const Puller::Request request{caller_, recipe_.image, recipe_.login,
                                  [this](const std::string& text) { build_.journal.Say(text); },
                                  [this] { return !CheckWanted(); }};
    DSEC_CO_LET(ImageInfo image, co_await workshop_.puller.Get(request));
    co_return EntryOf(std::move(image));
  }

  Task<ImageInfo> TakeSteps() {
    Files files;
    for (const Step& step : recipe_.steps) {
      if (step.type == "COPY") files[step.files] = build_.files->at(step.files);
    }
    const auto context =
        MakeContext(script_.dockerfile, std::move(files), workshop_.scratch.Threads());
    const BuildSpec spec{.name = result_name_,
                         .args = script_.args,
                         .no_cache = recipe_.force,
                         .network = parts_.settings.e2b.network,
                         .abandoned = [this] { return !CheckWanted(); }};
    const BuildLog log = [this](const std::string& text) { Hear(text); };
    Result<ImageInfo> image = co_await parts_.builder.Build(caller_, spec, *context, log);
    if (!image) co_return Fail(InRecipesTerms(image.error()));
    co_return image;
  }

  // The builder's headings speak of a Dockerfile that the user has never seen.
  void Hear(const std::string& text) {
    if (line_ == script_.steps.size() ||
        !text.starts_with(fmt::format("Step {}/{}: ", line_ + 1, script_.steps.size()))) {
      return build_.journal.Print(text);
    }
    const size_t step = script_.steps[line_++];
    if (step == 0 || build_.step == std::to_string(step)) return;
    build_.step = std::to_string(step);
    build_.journal.Say(
        fmt::format("[{}/{}] {}", step, recipe_.steps.size(), TitleOf(recipe_.steps[step - 1])));
  }

  Error InRecipesTerms(Error error) {
    constexpr std::string_view kMark = "Dockerfile line ";
    const size_t colon = error.message.find(": ");
    if (!error.message.starts_with(kMark) || colon == std::string::npos) return error;
    const int64_t line =
        ParseInt(error.message.substr(kMark.size(), colon - kMark.size())).value_or(0);
    if (line < 2 || line > std::ssize(script_.steps)) return error;
    const size_t number = script_.steps[line - 1];
    const Step& step = recipe_.steps[number - 1];
    build_.step = std::to_string(number);
    error.message.replace(0, colon, fmt::format("step {} ({})", number, TitleOf(step)));
    const std::string folder = FolderOfUpload(step.files) + "/";
    for (size_t at = 0; (at = error.message.find(folder, at)) != std::string::npos;) {
      error.message.erase(at, folder.size());
    }
    return error;
  }

  // What would fail every create fails the build: the limits, the user, and the two commands.
  Task<> TryOut() {
    constexpr double kIdleLimit = 60;  // Ends the sandbox of a server that was killed.
    const Record& record = build_.record;
    build_.journal.Say("Starting a sandbox of the template");
    SandboxSpec spec{.image = result_name_,
                     .backend = parts_.settings.e2b.backend,
                     .cpus = record.cpus,
                     .memory_mb = record.memory_mb,
                     .network = parts_.settings.e2b.network,
                     .stop_after = kIdleLimit,
                     .labels = {{"dsec.build", record.id}}};
    if (!record.start.empty()) spec.start = record.start;
    if (!record.ready.empty()) spec.ready = record.ready;
    DSEC_CO_LET(const SandboxInfo info, co_await parts_.sandboxes.Create(caller_, spec));
    const SandboxRef box{caller_, info.id};
    Result<> started = Ok();
    if (spec.start) started = co_await WatchStart(box);
    const Result<SandboxInfo> stopped = co_await parts_.sandboxes.Stop(box);
    if (!stopped) log::IfFailed("stop a build's sandbox", Fail(stopped.error()));
    co_return started;
  }

  Task<> WatchStart(SandboxRef box) {
    const double patience = build_.record.ready.empty() ? 1 : 0.1;
    const Result<CommandResult> end = co_await parts_.sandboxes.Wait(box, "start", patience);
    if (!end && end.error().code != Code::kStillRunning) co_return Fail(end.error());
    if (!end || end->exit_code == 0) co_return Ok();
    const std::string how = end->exit_code ? fmt::format("exit status {}", *end->exit_code)
                                           : std::string(NameOf(end->outcome));
    co_return Fail(Code::kBuildFailed,
                   fmt::format("the start command ended with {}: {}", how,
                               LastBytes(Trim(end->out.kept + end->err.kept), 2000)));
  }

  Workshop& workshop_;
  const Templates::Parts& parts_;
  const Caller caller_;
  Build& build_;
  const Recipe recipe_;
  const std::string base_name_ = DraftName("base", build_.record.build);
  const std::string result_name_ = DraftName("result", build_.record.build);
  double deadline_ = kForever;
  Script script_;
  size_t line_ = 0;  // How many of its lines the builder has begun.
};

}  // namespace

Task<Entry> FindTemplate(Workshop& workshop, Caller caller, std::string text) {
  Result<Entry> entry = co_await workshop.catalog.Find(caller, text);
  if (entry || entry.error().code != Code::kNotFound) co_return entry;
  if (text == "code-interpreter-v1") co_return co_await FindTemplate(workshop, caller, kBase);
  if (text == kBase) entry.error().message += ": pull or import an image under that name";
  co_return entry;
}

Task<> RunBuild(Workshop& workshop, Caller caller, std::shared_ptr<Build> build, Recipe recipe) {
  Job job(workshop, caller, *build, std::move(recipe));
  const Result<> outcome = co_await job.Run();
  build->End(outcome);
  log::Info("template_built", {{"name", build->record.id},
                               {"outcome", outcome ? "ready" : Describe(outcome.error().code).name},
                               {"request_id", caller.request_id}});
  co_return Ok();
}

}  // namespace dsec::e2b::templates
