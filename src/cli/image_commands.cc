#include <memory>

#include "base/clock.h"
#include "cli/commands.h"
#include "cli/connect.h"
#include "cli/display/format.h"
#include "cli/display/messages.h"
#include "cli/each.h"
#include "cli/events.h"
#include "cli/pull.h"
#include "cli/sandbox_options.h"
#include "cli/upload.h"
#include "workflow/build/plan.h"

namespace dsec::cli {
namespace {

struct ImageArguments {
  std::string source;
  std::string name;
  Words names;
  std::optional<std::string> at;
  Words env;
  PullArguments pull;
  bool json = false;
};

Result<std::string> ImportPath(const ImageArguments& given) {
  DSEC_LET(const std::string path, ImagePath(given.name));
  // An unset shell variable must not put a toolkit's files at the root.
  if (given.at && given.at->empty()) return Fail(Code::kInvalidArgument, "--at is empty");
  std::string query = given.at ? "&at=" + UrlEscape(*given.at) : "";
  DSEC_LET(const boost::json::object env, Variables("--env", given.env));
  for (const auto& variable : env) {
    query += "&env=" + UrlEscape(variable.key()) + "%3D" + UrlEscape(variable.value().get_string());
  }
  return query.empty() ? path : path + "?" + query.substr(1);
}

Result<> Import(const ImageArguments& given) {
  DSEC_LET(Client client, Connect());
  DSEC_LET(const std::string path, ImportPath(given));
  DSEC_LET(const Json image, SendImage(client, {given.source, Packing::kRootFileSystem, path}));
  return PrintImage(image, given.json);
}

Result<> PullAndPrint(Client& client, const ImageArguments& given) {
  DSEC_LET(const Reference reference, ParseReference(given.source));
  if (given.names.size() > 1) return Fail(Code::kInvalidArgument, "give one name at most");
  const std::string name =
      given.names.empty() ? build::LocalNameOf(Spell(reference)) : given.names.front();
  // A wrong name or key should not cost a download.
  DSEC_TRY(HasImage(client, name));
  DSEC_LET(const Json image, Pull(client, reference, name, given.pull));
  return PrintImage(image, given.json);
}

// The SDK pulls by running this, and needs the error as the API would give it.
Result<int> PullOrExplain(const ImageArguments& given) {
  Result<int> status =
      UntilInterrupted([&](Client& client) { return PullAndPrint(client, given); });
  if (status || !given.json) return status;
  const CodeInfo& info = Describe(status.error().code);
  boost::json::object answer;
  answer["error"] = {{"code", info.name},
                     {"message", status.error().message},
                     {"fault", NameOf(info.fault)},
                     {"retryable", info.retryable}};
  DSEC_TRY(Print(FormatJson(answer)));
  return status;
}

Result<> ListImages(const ImageArguments& given) {
  constexpr size_t kShortDigest = sizeof "sha256:" - 1 + 12;
  DSEC_LET(Client client, Connect());
  DSEC_LET(const Json answer, client.Call("GET", "/v1/images"));
  if (given.json) return Print(FormatJson(Member(answer, "images")));
  std::vector<Words> rows = {{"NAME", "DIGEST", "LAYERS", "SIZE", "AGE"}};
  for (const Json& image : ListOf(answer, "images")) {
    rows.push_back({TextOf(image, "name"), TextOf(image, "digest").substr(0, kShortDigest),
                    std::to_string(ListOf(image, "layers").size()),
                    FormatSize(NumberOf(image, "size")),
                    FormatAge(WallTime() - NumberOf(image, "created_at"))});
  }
  return Print(FormatTable(rows));
}

Result<> InspectImage(const ImageArguments& given) {
  DSEC_LET(Client client, Connect());
  DSEC_LET(const std::string path, ImagePath(given.name));
  DSEC_LET(const Json image, client.Call("GET", path));
  return Print(FormatJson(image));
}

Result<int> Remove(const ImageArguments& given) {
  if (given.names.empty()) return Fail(Code::kInvalidArgument, "name the images to remove");
  DSEC_LET(Client client, Connect());
  return ForEachName(given.names, [&](const std::string& name) -> Result<> {
    DSEC_LET(const std::string path, ImagePath(name));
    DSEC_TRY(client.Call("DELETE", path));
    return {};
  });
}

}  // namespace

Subcommand ImageCommand() {
  auto given = std::make_shared<ImageArguments>();
  const Option json{"--json", "", "Print JSON", &given->json};
  const Option name{"NAME", "", "NAME or NAME:TAG; the default tag is latest", &given->name};
  const Subcommand import{
      .name = "import",
      .summary = "Make an image from a root file system, an OCI layout, 'docker save' or a disk",
      .details = R"(An archive is a tar, plain or compressed with gzip, xz or zstd. A disk is
qcow2 or raw, and boots with --backend vm.
Prints the image's name and digest. In a value of --env, $NAME stands for the
variable's value in the images beneath.

Examples:
  dsec image import rootfs.tar.gz base
  dsec image import ./toolkit tools:v7 --at /opt/tools --env 'PATH=/opt/tools/bin:$PATH'
  dsec image import debian.qcow2 debian
  docker save python:3.12 | dsec image import - python:3.12)",
      .options = {{"PATH", "", "An archive, a folder, a disk, or - for standard input",
                   &given->source},
                  name,
                  {"--at", "FOLDER", "Place the files under this path", &given->at},
                  {"-e,--env", "NAME[=VALUE]", "Add to the environment of its sandboxes",
                   &given->env},
                  json},
      .run = [given] { return StatusOf(Import(*given)); }};
  const Options pulled = {
      {"REF", "", "[HOST[:PORT]/]PATH[:TAG][@sha256:HEX]", &given->source},
      {"NAME", "", "Its name here; by default what FROM REF finds", &given->names}};
  const Subcommand pull{
      .name = "pull",
      .summary = "Copy an image from a registry",
      .details =
          R"(Runs skopeo on this machine, with the credentials of 'skopeo login', 'podman login'
or 'docker login'. Layers that the server has are not downloaded. The others pass
through $TMPDIR, or /var/tmp. Prints the image's name and digest.

Examples:
  dsec image pull python:3.12
  dsec image pull registry.example.org/team/task:17 task-17
  dsec image pull --insecure localhost:5000/tools:v7 tools:v7)",
      .options = pulled + PullOptions(given->pull) + Options{json},
      .run = [given] { return PullOrExplain(*given); }};
  const Subcommand list{.name = "ls",
                        .summary = "List images",
                        .details = "Example:\n  dsec image ls --json",
                        .options = {json},
                        .run = [given] { return StatusOf(ListImages(*given)); }};
  const Subcommand inspect{.name = "inspect",
                           .summary = "Print an image's layers and settings as JSON",
                           .details = "Example:\n  dsec image inspect base",
                           .options = {name, json},
                           .run = [given] { return StatusOf(InspectImage(*given)); }};
  const Subcommand remove{.name = "rm",
                          .summary = "Remove images; sandboxes that use them are not affected",
                          .details = "Example:\n  dsec image rm tools:v6 tools:v7",
                          .options = {{"NAME", "", "The images to remove", &given->names}},
                          .run = [given] { return Remove(*given); }};
  Subcommand image{.name = "image",
                   .summary = "Make, list and remove images",
                   .details = "Examples:\n  dsec image import rootfs.tar base\n  dsec image ls",
                   .children = {ImageStarterCommand(), import, pull, ImageBuildCommand(), list,
                                inspect, remove}};
  for (Subcommand& child : StoreCommands()) image.children.push_back(std::move(child));
  return image;
}

}  // namespace dsec::cli
