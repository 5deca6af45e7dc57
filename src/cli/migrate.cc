#include <unistd.h>

#include <csignal>

#include "cli/data_dir.h"
#include "cli/display/messages.h"
#include "cli/server_commands.h"
#include "cluster/directory.h"
#include "cluster/etcd_store.h"
#include "cluster/sqlite_store.h"
#include "workflow/functions/registry.h"

namespace dsec::cli {

Result<> Migrate(const Settings& settings) {
  std::signal(SIGPIPE, SIG_IGN);
  Loop loop;
  DSEC_LET(const auto etcd, OpenEtcdStore(loop, settings.cluster));
  const std::string file = settings.server.data_dir + "/state.db";
  if (access(file.c_str(), F_OK) != 0 && errno == ENOENT) {
    return Fail(Code::kNotFound, "there is no " + file + "; give the --data-dir of a 'dsec serve'");
  }
  DSEC_LET(const DataDir dir, ClaimDataDir(settings.server.data_dir));
  DSEC_LET(const auto state, OpenSqliteStore(file, Durability::kPowerCut));
  cluster::Directory directory(*state);
  DSEC_TRY(loop.Run(directory.CopyTo(*etcd, {std::string(functions::kRecordKind)})));
  return Print(
      "Copied the projects, keys, functions and audit log. Start a gateway and the nodes.\n");
}

}  // namespace dsec::cli
