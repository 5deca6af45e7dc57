#pragma once

#include <vector>

#include "node/sandbox.h"

namespace dsec::node {

// The sums over those that are still alive. Unless `exact`, most of many are not read anew.
Task<Stats> Measure(Host& host, std::vector<std::shared_ptr<Sandbox>> boxes, bool exact);
// The same, with the node's own figures.
Task<Stats> MeasureWithNode(Host& host, std::vector<std::shared_ptr<Sandbox>> boxes,
                            std::string name, bool exact);

std::vector<LastReading> LastReadingsOf(const std::vector<std::shared_ptr<Sandbox>>& boxes);

}  // namespace dsec::node
