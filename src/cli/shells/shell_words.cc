#include "cli/shells/shell_words.h"

#include <cctype>

namespace dsec::cli {
namespace {

bool IsAmong(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }

}  // namespace

TypedLine SplitTyped(std::string_view line) {
  TypedLine typed{.words = {""}};
  char& quote = typed.open_quote;
  bool begun = false;
  int depth = 0;  // A command's substitution is taken for one word.
  for (size_t i = 0; i < line.size(); ++i) {
    const char c = line[i];
    if (quote == 0 && depth == 0 && IsAmong(c, " \t\n")) {
      if (begun) typed.words.emplace_back();
      begun = false;
      continue;
    }
    std::string& word = typed.words.back();
    if (c == '\\' && quote != '\'') {
      ++i;
      if (i == line.size() || line[i] == '\n') continue;
      if (quote == '"' && !IsAmong(line[i], "$`\"\\")) word += c;
      word += line[i];
    } else if (quote == 0 ? IsAmong(c, "'\"") : c == quote) {
      quote = quote == 0 ? c : '\0';
    } else {
      if (quote == 0 && c == '(') ++depth;
      if (quote == 0 && c == ')' && depth > 0) --depth;
      word += c;
    }
    begun = true;
  }
  return typed;
}

std::string QuoteForBash(std::string_view text, char open_quote) {
  std::string quoted;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    // Between double quotes, a backslash before "!" would stay in the word.
    if ((open_quote == '\'' && c == '\'') || (open_quote == '"' && c == '!')) {
      quoted += {open_quote, '\\', c, open_quote};
      continue;
    }
    const bool plain = std::isalnum(byte) != 0 || byte >= 0x80 || IsAmong(c, "-_./:=@%+,");
    if (open_quote == 0 ? !plain : open_quote == '"' && IsAmong(c, "$`\"\\")) quoted += '\\';
    quoted += c;
  }
  // Readline closes the quote only if the word does not end with that character.
  if (open_quote != 0 && quoted.ends_with(open_quote)) quoted += open_quote;
  return quoted;
}

}  // namespace dsec::cli
