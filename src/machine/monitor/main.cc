#include "base/files.h"
#include "machine/monitor/monitor.h"

// Until it has started, standard error leads to the node.
int main(int argc, char** argv) {
  const auto result = dsec::machine::RunMonitor(std::span(argv, argc).subspan(1));
  return result || dsec::WriteAll(STDERR_FILENO, result.error().message) ? 1 : 2;
}
