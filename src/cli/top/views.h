#pragma once

#include <array>
#include <string>
#include <vector>

#include "cli/top/snapshot.h"

// A snapshot as lines of text, in which all that came from the server is printable.
namespace dsec::cli::top {

using Lines = std::vector<std::string>;

enum class View : uint8_t { kSandboxes, kJobs, kNodes, kFaults };
// Each one's key is its initial.
inline constexpr auto kViewNames =
    std::to_array<std::string_view>({"sandboxes", "jobs", "nodes", "faults"});

Lines Summary(const Snapshot& snapshot, const Question& question);

// A heading and its rows, or one line that says why there are none.
Lines Table(View view, const Snapshot& snapshot, const Question& question);

// All of the above that has rows, for --once.
std::string Report(const Snapshot& snapshot, const Question& question);

}  // namespace dsec::cli::top
