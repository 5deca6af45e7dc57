#pragma once

#include <curl/curl.h>

#include "base/result.h"
#include "cli/client/endpoint.h"

// What requests and tunnels share of libcurl.
namespace dsec::cli {

// Sets how the connection is made: its proxy, whom it trusts and how long it may take.
void SetUpConnection(CURL* easy, const Endpoint& endpoint);

// Fails if `outcome` is about certificates, which no retry mends.
Result<> CheckTrust(CURLcode outcome, const Endpoint& endpoint, std::string_view reason);

}  // namespace dsec::cli
