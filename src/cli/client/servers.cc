#include "cli/client/servers.h"

#include <cstdlib>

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
  return Make(Variable("DSEC_URL"), Variable("DSEC_API_KEY"), Variable("DSEC_CA_FILE"));
}

std::string Servers::Urls() const {
  std::string urls;
  for (const Endpoint& endpoint : endpoints_) urls += (urls.empty() ? "" : ",") + endpoint.url;
  return urls;
}

}  // namespace dsec::cli
