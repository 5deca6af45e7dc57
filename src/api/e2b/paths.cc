#include "api/e2b/paths.h"

#include "base/text.h"

namespace dsec::e2b {

Task<UserInfo> FindLogin(SandboxService& sandboxes, SandboxRef box, std::string user) {
  Result<UserInfo> found = co_await sandboxes.FindUser(std::move(box), std::move(user));
  if (!found && found.error().code == Code::kNotFound) found.error().code = Code::kUnauthenticated;
  co_return found;
}

Task<FileRef> Locate(SandboxService& sandboxes, SandboxRef box, std::string path,
                     std::string user) {
  if (!path.starts_with('/') || (!user.empty() && user != "root")) {
    DSEC_CO_LET(const UserInfo login, co_await FindLogin(sandboxes, std::move(box), user));
    if (path == "~" || path.starts_with("~/")) path.replace(0, 1, login.home);
    if (!path.starts_with('/')) path = login.home + "/" + path;
  }
  // By its text alone, as envd does.
  std::string clean;
  for (const std::string_view part : Split(path, '/')) {
    if (part == "..") clean.resize(clean.empty() ? 0 : clean.rfind('/'));
    if (!part.empty() && part != "." && part != "..") clean.append("/").append(part);
  }
  co_return FileRef{.path = clean.empty() ? "/" : clean, .owner = std::move(user)};
}

std::string BaseName(const std::string& path) {
  return path == "/" ? path : path.substr(path.rfind('/') + 1);
}

}  // namespace dsec::e2b
