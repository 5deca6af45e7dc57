#include "cli/service_manager.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>
#include <cstdlib>
#include <string_view>

#include "base/fd.h"

namespace dsec::cli {

Result<> NotifyReady() {
  const char* variable = secure_getenv("NOTIFY_SOCKET");
  const std::string_view path = variable != nullptr ? variable : "";
  if (path.empty()) return {};
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t length = path.copy(address.sun_path, sizeof address.sun_path);
  if (length < path.size()) return Fail(Code::kInvalidArgument, "NOTIFY_SOCKET is too long");
  if (path.front() == '@') address.sun_path[0] = '\0';  // An abstract name.
  DSEC_LET(const Fd sender, SysFd(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), "open a socket"));
  constexpr std::string_view kReady = "READY=1";
  return Sys(
      sendto(sender.Get(), kReady.data(), kReady.size(), MSG_NOSIGNAL,
             reinterpret_cast<const sockaddr*>(&address), offsetof(sockaddr_un, sun_path) + length),
      "write to NOTIFY_SOCKET");
}

}  // namespace dsec::cli
