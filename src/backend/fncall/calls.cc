#include "backend/fncall/calls.h"

#include <fmt/format.h>
#include <sched.h>

#include <algorithm>

#include "backend/fncall/call_checks.h"
#include "backend/fncall/call_image.h"
#include "backend/fncall/keeper/orders.h"
#include "backend/fncall/lanes.h"
#include "base/sha256.h"
#include "metrics/catalog.h"

namespace dsec::fncall {
namespace {

int MaxRunning(const CallSettings& settings) {
  cpu_set_t cpus;
  const int count = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
  return settings.max_running != 0 ? static_cast<int>(settings.max_running) : 2 * count;
}

void AddFile(Message& files, std::string_view path, int64_t mode, std::string_view content) {
  files.Add(Item::kPath, path).AddInt(Item::kMode, mode).Add(Item::kContent, content);
}

bool Names(const Program& program, const std::string& module) {
  const auto in = [&](const std::string& text) { return text.find(module) != std::string::npos; };
  return in(program.code) || std::ranges::any_of(program.files, [&](const auto& file) {
           return file.first.ends_with(".py") && in(file.second);
         });
}

bool MayChangeTheImage(const StringMap::value_type& file) {
  return file.first.starts_with('/') || file.first.find("..") != std::string::npos;
}

// A call's own variables or system files could change how an interpreter starts, so such a call
// starts one anew.
void WarmUp(LaneKind& kind, const Program& program, const Language& language, StringMap env) {
  if (!language.warm_python || !program.env.empty()) return;
  if (std::ranges::any_of(program.files, MayChangeTheImage)) return;
  kind.interpreter = language.run;
  kind.env = std::move(env);
  kind.preload = language.preload;
  for (const std::string& module : language.preload_if_named) {
    if (Names(program, module)) kind.preload.push_back(module);
  }
}

class Prepared : public Executable {
 public:
  Prepared(Lanes& lanes, const Settings& settings, const Program& program, const ImageInfo& image,
           std::string project, ImageHold hold)
      : lanes_(lanes),
        settings_(settings),
        language_(settings.languages.at(program.language)),
        what_(fmt::format("the image {} lacks the language \"{}\"", image.name, program.language)),
        kind_{.project = std::move(project),
              .user = image.context.user,
              .networked = !program.network.empty()},
        network_(program.network),
        env_(image.context.env),
        hold_(std::move(hold)) {
    for (const LayerInfo& layer : image.layers) kind_.layers.push_back(layer.digest);
    WarmUp(kind_, program, language_, env_);
    for (const auto& [name, value] : program.env) env_[name] = value;
    for (const auto& [path, content] : program.files) AddFile(*files_, path, 0644, content);
    AddFile(*files_, language_.file, 0644, program.code);
  }

  // The compiler has a sandbox of its own, and its working directory is carried to every run.
  Task<> Compile(Job job) {
    const LaneKind cold{.project = kind_.project,
                        .layers = kind_.layers,
                        .user = kind_.user,
                        .networked = kind_.networked};
    Result<JobResult> compiled = co_await Start(cold, job);
    if (!compiled && compiled.error().code == Code::kDiskFull) {
      const std::string& why = compiled.error().message;
      compilation_ = CallResult{.command = {.exit_code = 1, .err = {why, std::ssize(why)}}};
      co_return Ok();
    }
    DSEC_CO_LET(JobResult result, std::move(compiled));
    compilation_ = std::move(result.call);
    const auto modes = result.files.Ints(Item::kMode);
    const auto contents = result.files.All(Item::kContent);
    for (size_t i = 0; const std::string_view path : result.files.All(Item::kPath)) {
      AddFile(*files_, path, modes.at(i), contents.at(i));
      ++i;
    }
    co_return Ok();
  }

  const std::optional<CallResult>& Compilation() const override { return compilation_; }

  Task<CallResult> Run(RunSpec spec) override {
    DSEC_CO_LET(Job job, JobToRun(std::move(spec), language_, settings_));
    DSEC_CO_LET(JobResult result, co_await Start(kind_, job));
    metrics::All().calls.Add({"fncall", NameOf(result.call.command.outcome)});
    const auto contents = result.files.All(Item::kContent);
    for (size_t i = 0; const std::string& path : result.files.Texts(Item::kPath)) {
      result.call.files[path] = contents.at(i++);
    }
    co_return std::move(result.call);
  }

  std::string EnvironmentDigest() const override {
    Message all(Order::kRun);
    for (const auto* words : {&kind_.layers, &language_.compile, &language_.run}) {
      for (const std::string& word : *words) all.Add(Item::kArgument, word);
      all.Add(Item::kUser, kind_.user);
    }
    for (const auto& [name, value] : env_) all.Add(Item::kEnv, name).Add(Item::kEnv, value);
    return Sha256Hex(all.Bytes());
  }

 private:
  Task<JobResult> Start(const LaneKind& kind, Job& job) {
    job.env = env_;
    job.network = network_;
    job.files = files_;
    Result<JobResult> result = co_await lanes_.Run(kind, job);
    if (!result && result.error().code == Code::kUnsupported) co_return Fail(what_, result.error());
    co_return result;
  }

  Lanes& lanes_;
  const Settings& settings_;
  const Language& language_;
  const std::string what_;
  LaneKind kind_;
  const std::vector<std::string> network_;
  StringMap env_;
  const ImageHold hold_;
  const std::shared_ptr<Message> files_ = std::make_shared<Message>(Order::kFiles);
  std::optional<CallResult> compilation_;
};

class Service : public Calls {
 public:
  Service(Loop& loop, ImageService& images, LayerMounts& mounts, Egress& egress,
          jail::CgroupPaths cgroups, int64_t max_tasks, Settings settings)
      : loop_(loop),
        images_(images),
        mounts_(mounts),
        egress_(egress),
        cgroups_(std::move(cgroups)),
        max_tasks_(max_tasks),
        settings_(std::move(settings)) {}

  Task<std::shared_ptr<Executable>> Compile(Caller caller, Program program) override {
    DSEC_CO_LET(Job job, JobToCompile(program, settings_));
    DSEC_CO_TRY(egress_.Check(program.network));
    DSEC_CO_LET(CallImage image, co_await ResolveImage(images_, caller, program, settings_));
    if (image.flat.layers.size() > jail::kMaxLayers) {
      co_return Fail(Code::kLimitExceeded,
                     fmt::format("a call can have at most {} layers", jail::kMaxLayers));
    }
    DSEC_CO_TRY(StartLanes());
    auto prepared = std::make_shared<Prepared>(*lanes_, settings_, program, image.flat,
                                               caller.project, std::move(image.hold));
    if (!job.argv.empty()) DSEC_CO_TRY(co_await prepared->Compile(std::move(job)));
    co_return prepared;
  }

  int Parallelism() const override { return max_running_; }

  Task<> Close() override {
    closed_ = true;
    if (lanes_) co_return co_await lanes_->Close();
    co_return Ok();
  }

 private:
  Result<> StartLanes() {
    if (closed_) return Fail(Code::kUnavailable, "the server is stopping");
    if (lanes_) return {};
    DSEC_LET(auto site, Site::Open(cgroups_, max_tasks_, settings_));
    site->egress = &egress_;
    lanes_ = std::make_unique<Lanes>(loop_, mounts_, std::move(site), max_running_);
    return {};
  }

  Loop& loop_;
  ImageService& images_;
  LayerMounts& mounts_;
  Egress& egress_;
  const jail::CgroupPaths cgroups_;
  const int64_t max_tasks_;
  const Settings settings_;
  const int max_running_ = MaxRunning(settings_.call);
  std::unique_ptr<Lanes> lanes_;
  bool closed_ = false;
};

}  // namespace

std::unique_ptr<Calls> MakeCalls(Loop& loop, ImageService& images, LayerMounts& mounts,
                                 Egress& egress, jail::CgroupPaths cgroups, int64_t max_tasks,
                                 Settings settings) {
  return std::make_unique<Service>(loop, images, mounts, egress, std::move(cgroups), max_tasks,
                                   std::move(settings));
}

}  // namespace dsec::fncall
