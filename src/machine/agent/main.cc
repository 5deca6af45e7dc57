#include "base/files.h"
#include "guest/static_archive.h"
#include "machine/agent/agent.h"

// As PID 1, its end makes the kernel panic, and the monitor then reports the console's last lines.
int main(int argc, char** argv) {
  if (argc == 2 && argv[1] == std::string_view("--exit")) return 0;  // A spare machine's rehearsal.
  const dsec::Result<> result = dsec::machine::RunAgent();
  const std::string reason = result ? "it ended" : result.error().message;
  return dsec::WriteAll(STDERR_FILENO, "dsec-agent: " + reason + "\n") ? 1 : 2;
}
