#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cli/subcommand.h"

namespace dsec::cli {

struct Candidate {
  std::string word;
  std::string description;
};

// What may stand at one place of a command line.
struct Choices {
  // Paths are left to the shell. No space follows a beginning.
  enum class Kind : uint8_t { kWords, kBeginnings, kFiles, kFolders };

  Kind kind = Kind::kWords;
  std::vector<Candidate> candidates;  // They need not start with what has been typed.
};

struct ValuePlace {
  std::string command;  // "image rm".
  const Option& option;
  std::string typed;
  std::string project;  // What an earlier --project gave.
};

// May ask the server, and offers nothing if that does not answer promptly.
Choices ValuesAt(const ValuePlace& place);

}  // namespace dsec::cli
