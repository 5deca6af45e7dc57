#include <memory>

#include "base/files.h"
#include "cli/commands.h"
#include "cli/connect.h"
#include "cli/events.h"
#include "cli/pull.h"
#include "cli/starter/debian_root.h"
#include "cli/upload.h"

namespace dsec::cli {
namespace {

struct StarterArguments {
  Words names;
  DebianRootOrder order;
  bool json = false;
};

Result<> MakeStarter(Client& client, StarterArguments given) {
  if (given.names.size() > 1) return Fail(Code::kInvalidArgument, "give one name at most");
  const std::string name = given.names.empty() ? "base" : given.names.front();
  // First, so that a wrong name or key does not cost a download.
  DSEC_LET(const bool taken, HasImage(client, name));
  if (taken) {
    return Fail(Code::kAlreadyExists, "there is an image '" + name +
                                          "' already; give another name, or remove it with "
                                          "'dsec image rm'");
  }
  ProgressLine progress;
  given.order.cancel_fd = client.Options().cancel_fd;
  given.order.on_step = [&](std::string_view step) { progress.Show(step, 0, 0); };
  DSEC_LET(const Fd tar, MakeDebianRoot(given.order));
  progress.Clear();
  DSEC_LET(const std::string path, ImagePath(name));
  DSEC_LET(const Json image, SendImage(client, {.source = PathOf(tar.Get()), .path = path}));
  return PrintImage(image, given.json);
}

}  // namespace

Subcommand ImageStarterCommand() {
  auto given = std::make_shared<StarterArguments>();
  return {
      .name = "starter",
      .summary = "Make a Debian image with Python and pytest, without a registry (needs root)",
      .details =
          R"(Runs mmdebstrap on this machine, with its apt sources for Debian 12, in $TMPDIR or
/var/tmp. Prints the image's name and digest. It never replaces an image.

Examples:
  sudo dsec image starter
  sudo dsec image starter compilers --package g++ --package make)",
      .options = {{"NAME", "", "Its name [base]", &given->names},
                  {"--package", "NAME", "Also install this Debian package", &given->order.packages},
                  {"--mirror", "URL", "Take the packages from this Debian mirror",
                   &given->order.mirror},
                  {"--json", "", "Print JSON", &given->json}},
      .run = [given] {
        return UntilInterrupted([&](Client& client) { return MakeStarter(client, *given); });
      }};
}

}  // namespace dsec::cli
