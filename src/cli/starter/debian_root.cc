#include "cli/starter/debian_root.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "base/files.h"
#include "base/subprocess.h"
#include "base/text.h"

namespace dsec {
std::string_view DebianRootScript();
}  // namespace dsec

namespace dsec::cli {
namespace {

// mmdebstrap would take other text for a path or a pattern.
bool IsPackageName(std::string_view name) {
  return name.size() >= 2 && name.find_first_of("+-.") != 0 && !name.ends_with('-') &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789+-.") == std::string::npos;
}

bool IsMirrorUrl(std::string_view url) {
  return (url.starts_with("http://") || url.starts_with("https://")) &&
         std::ranges::all_of(url, [](char c) { return c > ' ' && c <= '~' && c != '#'; });
}

Result<std::vector<std::string>> CommandFor(const DebianRootOrder& order) {
  std::vector<std::string> argv = {"bash", "-c", std::string(DebianRootScript()), "dsec"};
  if (order.mirror) {
    if (!IsMirrorUrl(*order.mirror)) {
      return Fail(Code::kInvalidArgument, "--mirror must look like http://example.org/debian");
    }
    argv.push_back("--mirror=" + *order.mirror);
  }
  argv.emplace_back("--include=" DSEC_STARTER_PACKAGES);
  for (const std::string& name : order.packages) {
    if (!IsPackageName(name)) {
      return Fail(Code::kInvalidArgument, "'" + name + "' is not the name of a Debian package");
    }
    argv.back() += "," + name;
  }
  return argv;
}

Result<Fd> MakeNamelessFile() {
  const char* chosen = secure_getenv("TMPDIR");
  const std::string folder = chosen != nullptr && *chosen != '\0' ? chosen : "/var/tmp";
  std::string path = folder + "/dsec-starter-XXXXXX";
  DSEC_LET(Fd file, SysFd(mkostemp(path.data(), O_CLOEXEC), "make a file in", folder));
  DSEC_TRY(Sys(unlink(path.c_str()), "remove", path));
  return file;
}

// mmdebstrap starts a step's line with "I: ".
std::string_view LastStep(std::string_view log) {
  std::string_view step = "starting";
  for (const std::string_view line : Split(log, '\n')) {
    if (line.starts_with("I: ") && line.ends_with("...")) step = line.substr(3, line.size() - 6);
  }
  return step;
}

// The first complaints of apt, dpkg and tar name the cause, and the later ones only follow from it.
std::string CauseIn(std::string_view log) {
  std::string cause;
  int count = 0;
  for (const std::string_view line : Split(log, '\n')) {
    if (line.starts_with("E: ") || line.starts_with("dpkg: error") || line.starts_with("tar: ")) {
      cause.append(count == 0 ? "" : "; ")
          .append(line.substr(line.starts_with("E: ") ? 3 : 0, 500));
      if (++count == 2) break;
    }
  }
  return cause.empty() ? std::string(LastBytes(Trim(log), 1000)) : cause;
}

Error Explain(std::string_view log) {
  const auto says = [&](std::string_view words) { return log.find(words) != std::string::npos; };
  const std::string cause = " (mmdebstrap: " + CauseIn(log) + ")";
  if (says("No space left on device") || says("enough free space")) {
    return {Code::kLimitExceeded, "set TMPDIR to a folder with more room" + cause};
  }
  if (says("Failed to fetch") || says("does not have a Release file")) {
    return {Code::kUnavailable, "cannot fetch from the mirror; --mirror names another" + cause};
  }
  if (says("Unable to locate package") || says("no installation candidate")) {
    return {Code::kNotFound, "Debian 12 has no such package" + cause};
  }
  return {Code::kBuildFailed, "the image could not be made" + cause};
}

// Returns the child's status.
Result<int> Supervise(pid_t child, int log, const DebianRootOrder& order) {
  pollfd cancel{order.cancel_fd, POLLIN};
  bool cancelled = false;
  int status = 0;
  while (true) {
    const pid_t ended = waitpid(child, &status, WNOHANG);
    DSEC_TRY(Sys(ended, "wait for mmdebstrap"));
    if (ended == child) break;
    if (poll(&cancel, 1, 100) == 1) {
      // All of its processes, as Ctrl-C would. It then unmounts and removes what it has made.
      kill(-child, SIGTERM);
      cancelled = true;
      cancel.fd = -1;
    }
    if (order.on_step) order.on_step(LastStep(ReadFile(AT_FDCWD, PathOf(log)).value_or("")));
  }
  if (cancelled) return Fail({Code::kInternal, "interrupted", ECANCELED});
  return status;
}

}  // namespace

Result<Fd> MakeDebianRoot(const DebianRootOrder& order) {
  DSEC_LET(const std::vector<std::string> argv, CommandFor(order));
  if (geteuid() != 0) {
    return Fail(Code::kPermissionDenied, "this needs root, to install Debian's packages: use sudo");
  }
  if (!FindProgram("mmdebstrap")) {
    return Fail(
        Code::kUnsupported,
        "mmdebstrap is not installed on this machine; on Debian: sudo apt install mmdebstrap");
  }
  DSEC_LET(const std::string bash, FindProgram("bash"));
  DSEC_LET(Fd tar, MakeNamelessFile());
  DSEC_LET(const Fd log, SysFd(memfd_create("log", MFD_CLOEXEC), "start mmdebstrap"));
  // mmdebstrap fails if its own descriptors get two digits, so it must not inherit libcurl's.
  DSEC_TRY(Sys(close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC), "start mmdebstrap"));
  DSEC_LET(const pid_t child, StartInSession(bash, argv, environ, {-1, tar.Get(), log.Get()}));
  DSEC_LET(const int status, Supervise(child, log.Get(), order));
  if (status == 0) return tar;
  DSEC_LET(const std::string text, ReadFile(AT_FDCWD, PathOf(log.Get())));
  return Fail(Explain(text));
}

}  // namespace dsec::cli
