#pragma once

#include <vector>

#include "node/sandboxes.h"

namespace dsec::node {

// The sums over those that are still alive, each read now.
Task<Stats> Measure(Host& host, std::vector<std::shared_ptr<Sandbox>> boxes);
// The same for a job, or for every job if it has no name. Of many it sums the last readings.
Task<Stats> Survey(Sandboxes& sandboxes, JobRef job, bool exact);
// For every job, with the node's own figures.
Task<Stats> SurveyWithNode(Sandboxes& sandboxes, Caller caller, bool exact);

std::vector<LastReading> LastReadingsOf(const std::vector<std::shared_ptr<Sandbox>>& boxes);

}  // namespace dsec::node
