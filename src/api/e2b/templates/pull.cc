#include "api/e2b/templates/pull.h"

#include <fmt/core.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <filesystem>

#include "base/base64.h"
#include "base/files.h"
#include "base/json_writer.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "workflow/build/plan.h"

namespace dsec::e2b::templates {
namespace {

constexpr std::string_view kUsualRegistry = "docker.io";

// Empty if the reference names none.
std::string_view RegistryIn(std::string_view reference) {
  const size_t slash = reference.find('/');
  const std::string_view first = reference.substr(0, slash);
  const bool is_host = first == "localhost" || first.find_first_of(".:") != std::string_view::npos;
  return slash != std::string_view::npos && is_host ? first : "";
}

// Always with a registry, so that skopeo searches no others, and never with both tag and digest.
std::string SourceOf(const std::string& reference) {
  std::string source = reference;
  if (const size_t at = source.find('@'); at != std::string::npos) {
    const size_t tag = source.find_first_of(":@", source.rfind('/', at) + 1);
    source.erase(tag, at - tag);
  }
  if (RegistryIn(source).empty()) source = fmt::format("{}/{}", kUsualRegistry, source);
  return "docker://" + source;
}

Result<> WriteLogin(const std::string& path, const std::string& registry, const Login& login) {
  const Json secret =
      JsonObject().Add("auth", ToBase64(login.user + ":" + login.password)).Finish();
  const Json all = JsonObject().Add("auths", JsonObject().Add(registry, secret).Finish()).Finish();
  return WriteFile(AT_FDCWD, path, all.text, 0600);
}

// skopeo's status is 1 for nearly everything. What is not known to be the caller's is ours.
Failure Explain(std::string_view log) {
  constexpr auto kCallers = std::to_array<std::string_view>(
      {"manifest unknown", "name unknown", "unauthorized", "denied", "authentication required",
       "invalid username/password", "invalid reference format", "Invalid source name",
       "no image found in"});
  constexpr std::string_view kMark = "level=fatal msg=";
  if (const size_t mark = log.rfind(kMark); mark != std::string_view::npos) {
    log.remove_prefix(mark + kMark.size());
  }
  const auto appears = [&](std::string_view words) { return log.find(words) != log.npos; };
  return Fail(std::ranges::any_of(kCallers, appears) ? Code::kInvalidImage : Code::kUnavailable,
              fmt::format("skopeo: {}", LastBytes(Trim(log), 2000)));
}

// Files come and go meanwhile, so errors are expected.
int64_t SizeOfTree(const std::string& folder) {
  namespace fs = std::filesystem;
  int64_t total = 0;
  std::error_code error;
  for (fs::recursive_directory_iterator at(folder, error), end; !error && at != end;
       at.increment(error)) {
    std::error_code no_file;
    const auto size = at->file_size(no_file);
    if (!no_file) total += static_cast<int64_t>(size);
  }
  return total;
}

// Kills a program that is still running when it is destroyed.
class Child {
 public:
  Child(pid_t pid, Workers& workers) : pid_(pid), workers_(workers) {}
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    if (ended_) return;
    kill(pid_, SIGKILL);
    workers_.Post([pid = pid_] { TEMP_FAILURE_RETRY(waitpid(pid, nullptr, 0)); });
  }

  bool Ended() { return ended_ = ended_ || waitpid(pid_, &status_, WNOHANG) != 0; }
  bool Succeeded() const { return status_ == 0; }

 private:
  pid_t pid_;
  Workers& workers_;
  bool ended_ = false;
  int status_ = -1;
};

class FileSource : public ByteSource {
 public:
  FileSource(Fd file, Workers& workers) : file_(std::move(file)), workers_(workers) {}

  Task<std::string> Read() override {
    const auto read = [this] { return ReadUpTo(file_.Get(), 1 << 20); };
    co_return co_await workers_.Run(read);
  }

 private:
  Fd file_;
  Workers& workers_;
};

}  // namespace

Task<ImageInfo> Puller::Get(const Request& request) {
  const std::string name = build::LocalNameOf(request.reference);
  const Turns::Turn turn = co_await turns_.Take(request.caller.project + "\n" + name);
  // This also refuses what is not an image's name.
  Result<ImageInfo> image = co_await images_.Inspect(request.caller, name);
  if (image || image.error().code != Code::kNotFound) co_return image;
  if (name.starts_with(kBuildCachePrefix)) co_return image;
  image = co_await Pull(request, name);
  if (!image) co_return Fail("pull " + request.reference, image.error());
  co_return image;
}

Task<ImageInfo> Puller::Pull(const Request& request, std::string name) {
  std::string registry(RegistryIn(request.reference));
  if (registry.empty()) registry = kUsualRegistry;
  const bool plain = std::ranges::count(registries_, "http://" + registry) != 0;
  if (!plain && std::ranges::count(registries_, registry) == 0) {
    co_return Fail(Code::kPermissionDenied,
                   fmt::format("the project has no such image, and the server may not pull from "
                               "{}: run 'dsec image pull {}', or add \"{}\" to the setting "
                               "e2b.registries",
                               registry, request.reference, registry));
  }
  request.log("Pulling " + request.reference);
  const std::shared_ptr<Scratch::Place> place = scratch_.NewPlace();
  DSEC_CO_TRY(MakeDir(AT_FDCWD, place->path, 0700));
  const std::string archive = place->path + "/image.tar";
  // The time limit also ends one that outlives a killed server.
  std::vector<std::string> argv = {
      "skopeo",  "--command-timeout=1h", "--tmpdir=" + place->path, "copy",
      "--quiet", "--retry-times=2",      "--remove-signatures"};
  if (plain) argv.emplace_back("--src-tls-verify=false");
  if (request.login) {
    DSEC_CO_TRY(WriteLogin(place->path + "/auth.json", registry, *request.login));
    argv.push_back("--src-authfile=" + place->path + "/auth.json");
  } else {
    argv.emplace_back("--src-no-creds");  // Those of the server's account are not the project's.
  }
  argv.push_back(SourceOf(request.reference));
  argv.push_back("oci-archive:" + archive);
  DSEC_CO_TRY(co_await Download(request, argv, *place));

  DSEC_CO_LET(Fd file, OpenAt(AT_FDCWD, archive, O_RDONLY));
  FileSource source(std::move(file), scratch_.Threads());
  const ImportOptions options;
  const ProgressSink silent;
  co_return co_await images_.Import(request.caller, name, source, options, silent);
}

Task<> Puller::Download(const Request& request, std::vector<std::string> argv,
                        Scratch::Place& place) {
  const Result<std::string> program = FindProgram("skopeo");
  if (!program) co_return Fail(Code::kHostUnsupported, "skopeo is not installed on the server");
  const std::string log_path = place.path + "/log";
  DSEC_CO_LET(const Fd log, OpenAt(AT_FDCWD, log_path, O_WRONLY | O_CREAT, 0600));
  DSEC_CO_LET(const pid_t pid, StartInSession(*program, argv, environ, {-1, -1, log.Get()}));
  Child skopeo(pid, scratch_.Threads());
  const auto measure = [&]() -> Result<int64_t> { return SizeOfTree(place.path); };
  while (!skopeo.Ended()) {
    co_await Sleep(0.1);
    if (request.abandoned()) co_return Fail(Code::kUnavailable, "it was stopped");
    DSEC_CO_LET(const int64_t size, co_await scratch_.Threads().Run(measure));
    DSEC_CO_TRY(scratch_.Claim(place, size - place.bytes));
  }
  if (skopeo.Succeeded()) co_return Ok();
  DSEC_CO_LET(const std::string said, ReadFile(AT_FDCWD, log_path, 1 << 20));
  co_return Explain(said);
}

}  // namespace dsec::e2b::templates
