#include "cli/client/servers.h"

#include <cstdlib>

#include "base/files.h"
#include "base/text.h"

namespace dsec::cli {
namespace {

std::string_view Variable(const char* name) {
  const char* value = secure_getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

Result<Servers> Servers::Make(std::string_view urls, std::string_view key,
                              std::string_view ca_file) {
  std::vector<std::string_view> parts = Split(urls, ',');
  std::erase_if(parts, [](std::string_view part) { return Trim(part).empty(); });
  if (parts.empty()) parts.push_back(urls);
  Servers servers;
  for (const std::string_view part : parts) {
    DSEC_LET(Endpoint endpoint, MakeEndpoint(part, key));
    endpoint.ca_file = ca_file;
    endpoint.has_peers = parts.size() > 1;
    servers.endpoints_.push_back(std::move(endpoint));
  }
  return servers;
}

Result<Servers> Servers::FromEnvironment() {
  const std::string_view urls = Variable("DSEC_URL");
  const std::string_view key = Variable("DSEC_API_KEY");
  if (!Trim(urls).empty() || !Trim(key).empty()) return Make(urls, key, Variable("DSEC_CA_FILE"));

  // The server's own key goes only to the URL that the same server wrote.
  const Result<std::string> own_key = ReadFile(AT_FDCWD, "/var/lib/dsec/admin.key");
  if (!own_key) {
    return Fail(Code::kUnauthenticated,
                std::string("DSEC_API_KEY is not set, and ") +
                    (own_key.error().system_error == EACCES
                         ? "only root can read this machine's key: use sudo, or "
                           "export DSEC_API_KEY=$(sudo cat /var/lib/dsec/admin.key)"
                         : "no server has left its key in /var/lib/dsec/admin.key: start one, or "
                           "set DSEC_URL and DSEC_API_KEY"));
  }
  const std::string own_url = ReadFile(AT_FDCWD, "/var/lib/dsec/url").value_or("");
  if (Trim(own_url).empty()) {
    return Fail(
        Code::kUnavailable,
        "this machine's server is not up; see 'systemctl status dsec', or run 'dsec serve'");
  }
  DSEC_LET(Servers servers, Make(own_url, *own_key, Variable("DSEC_CA_FILE")));
  // Whatever address it listens on, it is on this machine, and no proxy is to see its key.
  servers.endpoints_.front().loopback = true;
  return servers;
}

std::string Servers::Urls() const {
  std::string urls;
  for (const Endpoint& endpoint : endpoints_) urls += (urls.empty() ? "" : ",") + endpoint.url;
  return urls;
}

}  // namespace dsec::cli
