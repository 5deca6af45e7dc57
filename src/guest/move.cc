#include "guest/move.h"

#include <sys/stat.h>

#include <cstdio>

#include "base/files.h"
#include "base/text.h"

namespace dsec::guest {

Result<> Move(const std::string& path, const std::string& target) {
  struct stat status{};
  DSEC_TRY(Sys(lstat(path.c_str(), &status), "move", path));
  std::string name = target;
  while (S_ISDIR(status.st_mode) && name.size() > 1 && name.ends_with('/')) name.pop_back();
  if (name.ends_with('/')) return Fail(Code::kInvalidArgument, target + " names a directory");
  if (lstat(name.c_str(), &status) != 0 && errno != ENOENT) return SystemFailure("move to", target);
  DSEC_TRY(MakeDirs(AT_FDCWD, ParentOf(name), 0755));
  return Sys(rename(path.c_str(), name.c_str()), "move", path + " to " + target);
}

}  // namespace dsec::guest
