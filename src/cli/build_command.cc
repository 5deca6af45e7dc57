#include <memory>

#include "cli/build.h"
#include "cli/commands.h"
#include "cli/connect.h"
#include "cli/events.h"
#include "cli/sandbox_options.h"

namespace dsec::cli {
namespace {

// A failed step's message goes on to quote its output, which the log has just shown.
Failure WithoutQuote(Error error) {
  if (const size_t end = error.message.find(":\n");
      error.code == Code::kBuildFailed && end != std::string::npos) {
    error.message =
        error.message.substr(0, end) + error.message.substr(error.message.rfind(" (build_failed"));
  }
  return Fail(std::move(error));
}

Result<int> RunBuild(const BuildArguments& given, bool json) {
  if (given.name.empty()) return Fail(Code::kInvalidArgument, "name the image with -t NAME");
  DSEC_LET(const BuildContext context, ReadContext(given));
  return UntilInterrupted([&](Client& client) -> Result<> {
    const Result<Json> image = BuildImage(client, given, context);
    if (!image) return WithoutQuote(image.error());
    return PrintImage(*image, json);
  });
}

}  // namespace

Subcommand ImageBuildCommand() {
  auto given = std::make_shared<BuildArguments>();
  auto json = std::make_shared<bool>();
  const Options own = {
      {"DIR", "", "The folder that COPY and ADD read", &given->folder},
      {"-t,--tag", "NAME", "The new image's name (required)", &given->name},
      {"-f,--file", "FILE", "Instead of DIR/Dockerfile; - for standard input", &given->file},
      {"--build-arg", "NAME[=VALUE]", "Set an ARG; a bare NAME passes on yours", &given->args},
      {"--target", "STAGE", "Build this stage instead of the last", &given->target},
      {"--no-cache", "", "Run every step again", &given->no_cache},
      NetworkOption(given->network),
      {"--cpus", "NUMBER", "CPU limit of each RUN", &given->cpus},
      {"--memory-mb", "MIB", "Memory limit of each RUN", &given->memory_mb},
      {"--disk-mb", "MIB", "Limit on what each RUN writes", &given->disk_mb},
      {"--no-pull", "", "Do not pull images that the server lacks", &given->no_pull}};
  return {
      .name = "build",
      .summary = "Make an image from a Dockerfile",
      .details =
          R"(Each step runs in a sandbox, which reaches only what --network allows. What
.dockerignore names is not sent. The log goes to standard error, and the image's
name and digest to standard output.

Examples:
  dsec image build . -t task:17
  dsec image build . --network service:packages -t task:17
  dsec image build . -f ci/Dockerfile --target tests --build-arg VERSION=3 -t tests)",
      .options = own + PullOptions(given->pull) + Options{{"--json", "", "Print JSON", json.get()}},
      .run = [given, json] { return RunBuild(*given, *json); }};
}

}  // namespace dsec::cli
