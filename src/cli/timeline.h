#pragma once

#include <string>

#include "cli/client/fields.h"

namespace dsec::cli {

// A journal's entry for people: one line for the request and its result, then its input and output.
// Those lines are indented and labelled, so that a workload cannot print something that passes for
// an entry. Unless `full`, long text is shortened.
Result<std::string> TimelineEntry(const Json& entry, bool full);

}  // namespace dsec::cli
