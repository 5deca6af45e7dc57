#include "guest/move.h"

#include <sys/stat.h>

#include <array>
#include <cstdio>

#include "base/files.h"
#include "base/text.h"

namespace dsec::guest {
namespace {

Result<> Rename(const std::string& path, const std::string& target);

// NOLINTNEXTLINE(misc-no-recursion): no deeper than a path is long.
Result<> MoveByEntry(const std::string& path, const struct stat& status,
                     const std::string& target) {
  if (rmdir(target.c_str()) != 0 && errno != ENOENT) return SystemFailure("replace", target);
  DSEC_LET(const auto names, ListDir(AT_FDCWD, path));
  DSEC_TRY(Sys(mkdir(target.c_str(), 0700), "make", target));
  const std::string from = path + "/";
  const std::string to = target + "/";
  for (const std::string& name : names) DSEC_TRY(Rename(from + name, to + name));
  // As with mv, a user who cannot give it away keeps it.
  if (lchown(target.c_str(), status.st_uid, status.st_gid) != 0 && errno != EPERM) {
    return SystemFailure("set the owner of", target);
  }
  DSEC_TRY(Sys(chmod(target.c_str(), status.st_mode & ALLPERMS), "set the mode of", target));
  const std::array times = {status.st_atim, status.st_mtim};
  DSEC_TRY(Sys(utimensat(AT_FDCWD, target.c_str(), times.data(), 0), "set the time of", target));
  return Sys(rmdir(path.c_str()), "remove", path);
}

// NOLINTNEXTLINE(misc-no-recursion)
Result<> Rename(const std::string& path, const std::string& target) {
  const Result<> renamed =
      Sys(rename(path.c_str(), target.c_str()), "move", path + " to " + target);
  if (renamed || renamed.error().system_error != EXDEV) return renamed;
  // An overlay refuses to rename a directory that a layer has, though not the files in it.
  struct stat status{};
  struct stat parent{};
  const bool layered = lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
                       stat(ParentOf(target).c_str(), &parent) == 0 &&
                       parent.st_dev == status.st_dev;
  return layered ? MoveByEntry(path, status, target) : renamed;
}

}  // namespace

Result<> Move(const std::string& path, const std::string& target) {
  struct stat status{};
  DSEC_TRY(Sys(lstat(path.c_str(), &status), "move", path));
  std::string name = target;
  while (S_ISDIR(status.st_mode) && name.size() > 1 && name.ends_with('/')) name.pop_back();
  if (name.ends_with('/')) return Fail(Code::kInvalidArgument, target + " names a directory");
  DSEC_TRY(MakeDirs(AT_FDCWD, ParentOf(name), 0755));
  return Rename(path, name);
}

}  // namespace dsec::guest
