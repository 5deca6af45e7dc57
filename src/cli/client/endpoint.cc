#include "cli/client/endpoint.h"

#include <arpa/inet.h>
#include <curl/curl.h>

#include <algorithm>
#include <cctype>
#include <memory>

#include "base/text.h"

namespace dsec::cli {
namespace {

constexpr std::string_view kDefaultUrl = "http://127.0.0.1:7437";

std::string PartOf(CURLU* url, CURLUPart part) {
  char* text = nullptr;
  if (curl_url_get(url, part, &text, 0) != CURLUE_OK) return "";
  const std::unique_ptr<char, void (*)(void*)> owner(text, curl_free);
  return text;
}

bool IsLoopback(std::string host) {
  std::ranges::transform(host, host.begin(), [](unsigned char c) { return std::tolower(c); });
  if (in_addr address{}; inet_pton(AF_INET, host.c_str(), &address) == 1) {
    return host.starts_with("127.") || address.s_addr == INADDR_ANY;
  }
  return host == "localhost" || host.ends_with(".localhost") || host == "[::1]" || host == "[::]";
}

}  // namespace

Result<Endpoint> MakeEndpoint(std::string_view url, std::string_view key) {
  Endpoint endpoint{std::string(Trim(url)), std::string(Trim(key))};
  if (endpoint.url.empty()) endpoint.url = kDefaultUrl;
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  const bool valid =
      (endpoint.url.starts_with("http://") || endpoint.url.starts_with("https://")) &&
      endpoint.url.find_first_of("?#") == std::string::npos &&
      curl_url_set(parsed.get(), CURLUPART_URL, endpoint.url.c_str(), 0) == CURLUE_OK;
  if (!valid) {
    return Fail(Code::kInvalidArgument, "DSEC_URL must look like " + std::string(kDefaultUrl) +
                                            ", not '" + endpoint.url + "'");
  }
  while (endpoint.url.ends_with('/')) endpoint.url.pop_back();
  endpoint.loopback = IsLoopback(PartOf(parsed.get(), CURLUPART_HOST));

  if (endpoint.key.empty()) {
    return Fail(Code::kUnauthenticated,
                "DSEC_API_KEY is not set; the server writes its first key to admin.key in its data "
                "folder: export DSEC_API_KEY=$(sudo cat /var/lib/dsec/admin.key)");
  }
  if (!std::ranges::all_of(endpoint.key, [](char c) { return c > ' ' && c <= '~'; })) {
    return Fail(Code::kUnauthenticated, "DSEC_API_KEY holds characters that no key has");
  }
  return endpoint;
}

std::string UrlEscape(std::string_view text) {
  if (text.empty()) return "";
  const std::unique_ptr<char, void (*)(void*)> escaped(
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free);
  return escaped.get();
}

}  // namespace dsec::cli
