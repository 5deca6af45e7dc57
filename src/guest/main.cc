#include "base/files.h"
#include "guest/guest.h"
#include "guest/start.h"
#include "guest/static_archive.h"

namespace dsec::guest {
namespace {

Result<> Main(std::span<char*> roles) {
  DSEC_LET(Descriptors descriptors, Arrive("dsec-guest", roles));
  DSEC_LET(Holdings held, TakeHold(std::move(descriptors)));
  Guest(held.sandbox, std::move(held.listener), std::move(held.child_signals)).Serve();
}

}  // namespace
}  // namespace dsec::guest

// Standard error leads to the node, which takes any text on it as the reason for a failed
// start.
int main(int argc, char** argv) {
  const auto result = dsec::guest::Main(std::span(argv, argc).subspan(1));
  return dsec::WriteAll(STDERR_FILENO, result.error().message) ? 1 : 2;
}
