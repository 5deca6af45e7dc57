#pragma once

#include <string>
#include <string_view>

#include "cli/subcommand.h"

// Each shell's script only hands the line to `dsec __complete`, so it never goes out of date.
namespace dsec::cli {

inline constexpr std::string_view kCompleteCommand = "__complete";

Result<std::string_view> CompletionScript(std::string_view shell);

// `arguments` are the shell's name, the line up to the cursor and, from bash, the end of it that
// readline will replace. The answer's first line is "words", "beginnings", "files" or "folders".
// Each further line is a candidate, in that shell's form.
std::string Complete(const Subcommand& root, const Words& arguments);

}  // namespace dsec::cli
