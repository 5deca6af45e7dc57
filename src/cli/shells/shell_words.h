#pragma once

#include <string>
#include <string_view>
#include <vector>

// A shell's quoting, as far as completion needs it. Nothing is ever expanded.
namespace dsec::cli {

struct TypedLine {
  std::vector<std::string>
      words;  // Without their quotes. The last is unfinished, and may be empty.
  char open_quote = 0;
};

TypedLine SplitTyped(std::string_view line);

// What to type after `open_quote`, or outside quotes, for bash to read `text`.
std::string QuoteForBash(std::string_view text, char open_quote);

}  // namespace dsec::cli
