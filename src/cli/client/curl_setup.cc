#include "cli/client/curl_setup.h"

#include <fmt/core.h>

namespace dsec::cli {

void SetUpConnection(CURL* easy, const Endpoint& endpoint) {
  curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, endpoint.has_peers ? 4L : 10L);
  curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
  if (endpoint.loopback) curl_easy_setopt(easy, CURLOPT_PROXY, "");
  if (!endpoint.ca_file.empty()) {
    curl_easy_setopt(easy, CURLOPT_CAINFO, endpoint.ca_file.c_str());
    curl_easy_setopt(easy, CURLOPT_CAPATH, nullptr);
  }
}

Result<> CheckTrust(CURLcode outcome, const Endpoint& endpoint, std::string_view reason) {
  if (outcome != CURLE_PEER_FAILED_VERIFICATION && outcome != CURLE_SSL_CACERT_BADFILE) return {};
  return Fail(Code::kInvalidArgument,
              fmt::format("{} is not trusted; check DSEC_CA_FILE ({})", endpoint.url, reason));
}

}  // namespace dsec::cli
