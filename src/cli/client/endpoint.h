#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

namespace dsec::cli {

struct Endpoint {
  std::string url;  // Without a final slash.
  std::string key;
  bool loopback = false;   // No proxy applies.
  std::string ca_file;     // Empty for the system's authorities.
  bool has_peers = false;  // So it is better to leave it than to wait for it.
};

// Checks one URL of DSEC_URL, and DSEC_API_KEY. An empty URL is the default one.
Result<Endpoint> MakeEndpoint(std::string_view url, std::string_view key);

// Percent-encodes one segment of a path, or one value of a query.
std::string UrlEscape(std::string_view text);

}  // namespace dsec::cli
