#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "cluster/fleet.h"
#include "http/handler.h"
#include "model/layer_mounts.h"
#include "model/settings.h"

// A server's /metrics. All that is passed by reference must last for as long as the loop runs.
namespace dsec::cli {

// The default file is made if it is missing. If that fails the token is empty, and admits nobody.
Result<std::string> ReadMetricsToken(const ServerSettings& settings);

// Answers /metrics, and passes all else on. It goes beneath E2B's handler, so that a sandbox's port
// keeps that path.
std::unique_ptr<http::Handler> MakeMetricsApi(std::string_view role, std::string token,
                                              const ServerSettings& settings, http::Handler& rest);

void OfferCacheFigures(LayerMounts& mounts);
// Only a gateway keeps up with the `nodes`.
void OfferClusterFigures(cluster::Fleet& fleet, bool nodes);

}  // namespace dsec::cli
