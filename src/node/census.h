#pragma once

#include "node/sandbox.h"

namespace dsec::node {

// Gives a node's figures to /metrics and /v1/activity, from the readings that it has anyway.
// `host` must last for as long as the loop runs.
void OfferFigures(Host& host, std::string name);

}  // namespace dsec::node
