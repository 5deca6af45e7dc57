#include <fmt/core.h>
#include <sys/stat.h>

#include <memory>

#include "base/files.h"
#include "base/text.h"
#include "cli/archive/pending_file.h"
#include "cli/archive/unpack.h"
#include "cli/client/frames.h"
#include "cli/commands.h"
#include "cli/connect.h"
#include "cli/display/messages.h"
#include "cli/process/signals.h"
#include "cli/upload.h"

namespace dsec::cli {
namespace {

struct CopyArguments {
  std::string source;
  std::string destination;
  std::optional<std::string> user;
};

Failure Invalid(std::string message) { return Fail(Code::kInvalidArgument, std::move(message)); }

// As in scp, a colon after a slash is part of a local name.
bool IsRemote(const std::string& argument) {
  const size_t colon = argument.find(':');
  return colon != std::string::npos && colon < argument.find('/');
}

// The name that a copy gets inside a folder; empty for "x/.", which stands for x's contents.
std::string LeafOf(std::string path) {
  while (path.ends_with('/')) path.pop_back();
  const std::string leaf = path.substr(path.rfind('/') + 1);
  return leaf == "." || leaf == ".." ? "" : leaf;
}

std::string Inside(const std::string& folder, const std::string& leaf) {
  return folder + (folder.ends_with('/') ? "" : "/") + leaf;
}

bool IsLocalFolder(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

class Copier {
 public:
  Copier(Client client, std::string sandbox_path, const std::optional<std::string>& user)
      : client_(std::move(client)),
        sandbox_path_(std::move(sandbox_path)),
        user_query_(user ? "&user=" + UrlEscape(*user) : "") {}

  Result<> In(const std::string& source, std::string target) {
    struct stat status{};
    if (source != "-") DSEC_TRY(Sys(stat(source.c_str(), &status), "open", source));
    const bool folder = S_ISDIR(status.st_mode);
    DSEC_LET(const bool into, IsRemoteFolder(target));
    if (into || (target.ends_with('/') && !folder)) {
      if (source == "-") return Invalid(target + " is a folder; name the file to write");
      target = Inside(target, LeafOf(source));
    }
    std::string path = Url(folder ? "/archive" : "/files", target);
    if (S_ISREG(status.st_mode)) path += fmt::format("&mode={:o}", status.st_mode & 0777);
    return Send(client_, {.source = source, .path = path}, progress_);
  }

  Result<> Out(const std::string& source, std::string target) {
    DSEC_LET(const Json file, client_.Call("GET", Url("/files/stat", source)));
    bool folder = TextOf(file, "type") == "directory";
    if (TextOf(file, "type") == "symlink") {
      DSEC_LET(folder, IsRemoteFolder(source));
    }
    if (target == "-") {
      if (folder) return Invalid(source + " is a folder; '-' takes a file");
      DSEC_LET(const auto response, Download("/files", source));
      return Drain([&] { return response->Read(); }, STDOUT_FILENO);
    }
    if (IsLocalFolder(target) || (target.ends_with('/') && !folder)) {
      target = Inside(target, LeafOf(source));
    }
    // An earlier copy from a sandbox may have left a link here.
    struct stat status{};
    if (lstat(target.c_str(), &status) == 0 &&
        !(folder ? S_ISDIR(status.st_mode) : S_ISREG(status.st_mode))) {
      return Invalid(fmt::format("{} exists and is not a {}", target,
                                 folder ? "folder" : "plain file; '-' is standard output"));
    }
    // So that no half-written file is left behind.
    DSEC_LET(client_.Options().cancel_fd, CatchInterrupts());
    return client_.Retry(
        [&] { return folder ? FetchFolder(source, target) : FetchFile(source, file, target); });
  }

 private:
  std::string Url(const std::string& resource, const std::string& path) const {
    return sandbox_path_ + resource + "?path=" + UrlEscape(path) + user_query_;
  }

  Result<std::unique_ptr<Response>> Download(const std::string& resource, const std::string& path) {
    DSEC_LET(auto response, client_.Open({"GET", Url(resource, path) + "&framed=true"}));
    return Unframe(std::move(response));
  }

  // Follows links.
  Result<bool> IsRemoteFolder(const std::string& path) {
    const Result<Json> file = client_.Call("GET", Url("/files/stat", Inside(path, ".")));
    if (file) return TextOf(*file, "type") == "directory";
    // The copy itself will run into the caller's mistake, and report it under the right name.
    if (Describe(file.error().code).fault == Fault::kCaller) return false;
    return Fail(file.error());
  }

  Reader Counted(Response& response, int64_t total) {
    return [this, &response, total, done = int64_t{0}]() mutable {
      Result<std::string> piece = response.Read();
      if (piece) done += static_cast<int64_t>(piece->size());
      progress_.Show("receiving", done, total);
      return piece;
    };
  }

  static Result<> Drain(const Reader& reader, int fd) {
    while (true) {
      DSEC_LET(const std::string piece, reader());
      if (piece.empty()) return {};
      DSEC_TRY(WriteAll(fd, piece));
    }
  }

  Result<> FetchFile(const std::string& source, const Json& info, const std::string& target) {
    const bool plain = TextOf(info, "type") == "file";
    const auto mode = plain ? static_cast<mode_t>(NumberOf(info, "mode")) : 0644;
    const auto size = plain ? static_cast<int64_t>(NumberOf(info, "size")) : 0;
    DSEC_LET(const Fd parent, OpenAt(AT_FDCWD, ParentOf(target), O_PATH | O_DIRECTORY));
    Result<PendingFile> file = PendingFile::Create(parent.Get(), mode);
    if (!file) return Fail(target, file.error());
    DSEC_LET(const auto response, Download("/files", source));
    DSEC_TRY(Drain(Counted(*response, size), file->Get()));
    return file->Commit(LeafOf(target));
  }

  Result<> FetchFolder(const std::string& source, const std::string& target) {
    DSEC_LET(const auto response, Download("/archive", source));
    DSEC_TRY(MakeDirs(AT_FDCWD, target, 0777));
    DSEC_LET(const Fd root, OpenAt(AT_FDCWD, target, O_PATH | O_DIRECTORY | O_NOFOLLOW));
    return Unpack(Counted(*response, 0), root.Get(), [this](const std::string& message) {
      progress_.Clear();
      Tell(message);
    });
  }

  Client client_;
  std::string sandbox_path_;
  std::string user_query_;
  ProgressLine progress_;
};

Result<int> Copy(const CopyArguments& given) {
  const bool out = IsRemote(given.source);
  if (out == IsRemote(given.destination)) {
    return Invalid("exactly one side must be ID:PATH; write a local name with a colon as ./NAME");
  }
  const std::string& remote = out ? given.source : given.destination;
  const std::string& local = out ? given.destination : given.source;
  if (local.empty()) return Invalid("the local path is empty");
  const size_t colon = remote.find(':');
  const std::string path = remote.size() > colon + 1 ? remote.substr(colon + 1) : ".";
  DSEC_LET(std::string sandbox_path, SandboxPath(remote.substr(0, colon)));
  DSEC_LET(Client client, Connect());
  Copier copier(std::move(client), std::move(sandbox_path), given.user);
  const Result<> copied = out ? copier.Out(path, local) : copier.In(local, path);
  if (!copied && Interruption() != 0) return StatusOfSignal(Interruption());
  return StatusOf(copied);
}

}  // namespace

Subcommand CopyCommand() {
  auto given = std::make_shared<CopyArguments>();
  return {
      .name = "cp",
      .summary = "Copy a file or folder into or out of a sandbox",
      .details = R"(As with 'cp -r', a DESTINATION that is a folder receives the copy inside it, and
FOLDER/. stands for a folder's contents. A relative path in a sandbox starts at its
working directory. '-' is standard input or output.

Examples:
  dsec cp ./repo "$id":/app
  dsec cp "$id":/app/report.xml .
  dsec cp "$id":/logs/. ./logs)",
      .options = {{"SOURCE", "", "PATH or ID:PATH", &given->source},
                  {"DESTINATION", "", "ID:PATH or PATH", &given->destination},
                  {"-u,--user", "USER[:GROUP]", "Act as this user in the sandbox", &given->user}},
      .run = [given] { return Copy(*given); }};
}

}  // namespace dsec::cli
