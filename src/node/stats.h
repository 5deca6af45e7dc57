#pragma once

#include <vector>

#include "node/sandbox.h"

namespace dsec::node {

// The sums over those that are still alive.
Task<Stats> Measure(Host& host, std::vector<std::shared_ptr<Sandbox>> boxes);
// The same, with the node's own figures.
Task<Stats> MeasureWithNode(Host& host, std::vector<std::shared_ptr<Sandbox>> boxes,
                            std::string name);

std::vector<LastReading> LastReadingsOf(const std::vector<std::shared_ptr<Sandbox>>& boxes);

}  // namespace dsec::node
