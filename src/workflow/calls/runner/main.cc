#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "base/files.h"
#include "base/text.h"
#include "workflow/calls/runner/runner.h"

int main(int argc, char** argv) {
  constexpr int kOwnFailure = 125;
  if (argc < 3) return kOwnFailure;
  const dsec::Result<int> status =
      dsec::calls::Supervise({argv + 2, argv + argc}, dsec::ParseInt(argv[1]).value_or(0));
  if (!status) {
    std::ignore = dsec::WriteAll(STDERR_FILENO, "dsec-runner: " + status.error().message + "\n");
    return kOwnFailure;
  }
  if (WIFEXITED(*status)) return WEXITSTATUS(*status);
  // It ends as the program did, but leaves no core.
  prctl(PR_SET_DUMPABLE, 0);
  std::signal(WTERMSIG(*status), SIG_DFL);
  kill(getpid(), WTERMSIG(*status));
  return kOwnFailure;
}
