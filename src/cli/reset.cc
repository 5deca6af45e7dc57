#include <fmt/format.h>

#include "backend/container/cells.h"
#include "base/files.h"
#include "cli/data_dir.h"
#include "cli/server_commands.h"
#include "egress/protocol.h"
#include "loader/protocol.h"
#include "store/store.h"

namespace dsec::cli {

Result<> Reset(const Settings& settings) {
  const std::string& path = settings.server.data_dir;
  if (access((path + "/lock").c_str(), F_OK) != 0 && errno != EACCES) {
    return Fail(Code::kNotFound, "no server has used " + path + " as its data directory");
  }
  DSEC_LET(const DataDir dir, ClaimDataDir(path));
  // First, since a process that waits for the store may not be able to die before its read fails.
  DSEC_TRY(loader::kDataProcess.Stop(dir.path));
  DSEC_TRY(egress::kRelay.Stop(dir.path));
  // The mounts go with the last process. The next server finds the sandboxes lost, and says so.
  DSEC_TRY(container::Cells::Destroy(dir.path));
  for (const char* name : {"/journals", "/url"}) DSEC_TRY(RemoveTree(AT_FDCWD, dir.path + name));
  if (const auto left = store::LeaveStore(settings.store, dir.path); !left) {
    fmt::print(stderr, "warning: this node's layers stay pinned until its next start: {}\n",
               left.error().message);
  }
  fmt::print("Ended every sandbox of {}. Its images and keys are kept.\n", dir.path);
  return {};
}

}  // namespace dsec::cli
