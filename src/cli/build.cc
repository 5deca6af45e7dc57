#include "cli/build.h"

#include <sys/stat.h>

#include <climits>
#include <cstdlib>
#include <mutex>

#include "base/files.h"
#include "base/text.h"
#include "cli/connect.h"
#include "cli/display/messages.h"
#include "cli/sandbox_options.h"
#include "cli/upload.h"
#include "workflow/build/ignore.h"
#include "workflow/build/plan.h"

namespace dsec::cli {
namespace {

constexpr size_t kLargestDockerfile = 16 << 20;

// Without links, and with a final slash.
Result<std::string> RealFolder(const std::string& path) {
  std::string real(PATH_MAX, '\0');
  if (realpath((path + "/").c_str(), real.data()) == nullptr) return SystemFailure("open", path);
  real.resize(real.find('\0'));
  return real == "/" ? real : real + "/";
}

// The name of `file` in a tar of `folder`, or "" if that does not hold it as a plain file.
Result<std::string> NameWithin(const std::string& folder, const std::string& file) {
  struct stat status{};
  if (file == "-" || lstat(file.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return "";
  DSEC_LET(const std::string top, RealFolder(folder));
  DSEC_LET(const std::string parent, RealFolder(ParentOf(file)));
  if (!parent.starts_with(top)) return "";
  return parent.substr(top.size()) + file.substr(file.rfind('/') + 1);
}

Result<std::optional<std::string>> ReadIfThere(const std::string& path) {
  Result<std::string> text = ReadFile(AT_FDCWD, path, kLargestDockerfile);
  if (text) return std::optional(std::move(*text));
  if (text.error().system_error != ENOENT) return Fail(text.error());
  return std::optional<std::string>();
}

Result<> PullMissing(Client& client, const BuildArguments& given, const BuildContext& context,
                     const boost::json::object& args) {
  BuildSpec spec{.dockerfile = context.dockerfile, .target = given.target};
  for (const auto& arg : args) spec.args[arg.key()] = arg.value().get_string().c_str();
  DSEC_LET(const Words images, build::OutsideImages(context.text, spec));
  for (const std::string& written : images) DSEC_TRY(PullIfMissing(client, written, given.pull));
  return {};
}

}  // namespace

Result<BuildContext> ReadContext(const BuildArguments& given) {
  if (given.folder.empty()) return Fail(Code::kInvalidArgument, "the folder's name is empty");
  DSEC_TRY(RealFolder(given.folder));
  const std::string file = given.file.value_or(given.folder + "/Dockerfile");
  BuildContext context;
  DSEC_LET(context.text, file == "-" ? ReadUpTo(STDIN_FILENO, kLargestDockerfile)
                                     : ReadFile(AT_FDCWD, file, kLargestDockerfile));
  DSEC_LET(context.dockerfile, NameWithin(given.folder, file));
  const bool outside = context.dockerfile.empty();
  if (outside) {
    context.dockerfile = kOutsideDockerfile;
    context.filter.added[context.dockerfile] = context.text;
  }

  std::string ignore_file = context.dockerfile + ".dockerignore";
  DSEC_LET(std::optional<std::string> ignored, ReadIfThere(file + ".dockerignore"));
  if (ignored && outside) context.filter.added[ignore_file] = *ignored;
  if (!ignored) {
    ignore_file = ".dockerignore";
    DSEC_LET(ignored, ReadIfThere(given.folder + "/.dockerignore"));
  }
  DSEC_LET(build::IgnoreRules rules, build::IgnoreRules::Parse(ignored.value_or("")));
  // The server needs these two whatever the rules say, and applies the rules again.
  context.filter.wanted = [rules = std::move(rules), ignore_file, dockerfile = context.dockerfile](
                              const std::string& name, bool folder) {
    if (name == dockerfile || name == ignore_file || !rules.Ignores(name)) return true;
    return folder && (dockerfile.starts_with(name + "/") || rules.MayKeepBeneath(name));
  };
  return context;
}

Result<Json> BuildImage(Client& client, const BuildArguments& given, const BuildContext& context,
                        const std::function<Result<>(const Json&)>& on_event) {
  DSEC_LET(const boost::json::object args, Variables("--build-arg", given.args));
  boost::json::object spec = {
      {"dockerfile", context.dockerfile}, {"args", args}, {"no_cache", given.no_cache}};
  if (!given.target.empty()) spec["target"] = given.target;
  Put(spec, "cpus", given.cpus);
  Put(spec, "memory_mb", given.memory_mb);
  Put(spec, "disk_mb", given.disk_mb);
  Put(spec, "network", given.network);
  DSEC_LET(const std::string line, RequestText(spec));
  // A wrong name or key should not cost a download.
  DSEC_TRY(HasImage(client, given.name));
  if (!given.no_pull) DSEC_TRY(PullMissing(client, given, context, args));
  DSEC_LET(const std::string path, ImagePath(given.name));
  Upload upload{.source = given.folder + "/.",
                .path = path + "/build",
                .filter = context.filter,
                .method = "POST",
                .preface = line + "\n"};
  if (!on_event) return SendImage(client, std::move(upload));
  Json result;
  upload.read_response = [&](Response& response) -> Result<> {
    DSEC_LET(result, ReadEvents(response, on_event));
    return {};
  };
  ProgressLine nowhere(-1);
  DSEC_TRY(Send(client, upload, nowhere));
  return Member(result, "image");
}

Result<std::string> PullIfMissing(Client& client, const std::string& written,
                                  const PullArguments& given) {
  const Result<Reference> reference = ParseReference(written);
  if (!reference) return written;  // The server reports it where it is used.
  std::string name = build::LocalNameOf(written);
  // Threads that need one image then pull it once.
  static std::mutex pulling;
  const std::lock_guard lock(pulling);
  DSEC_LET(const bool present, HasImage(client, name));
  if (present) return name;
  Tell("pulling " + written + ", which the server lacks");
  DSEC_TRY(Pull(client, *reference, name, given));
  return name;
}

}  // namespace dsec::cli
