#include "workflow/build/expand.h"

#include <algorithm>
#include <vector>

#include "workflow/build/encoding.h"

namespace dsec::build {
namespace {

constexpr size_t kMaxWork = 64 << 20;
constexpr int kMaxNesting = 32;

bool IsOneOf(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }

Failure BadWord(std::string message) { return Fail(Code::kInvalidArgument, std::move(message)); }

// Each is "*", "?", or a backslash and the character that it must be.
std::vector<std::string> ElementsOf(std::string_view pattern) {
  std::vector<std::string> elements;
  while (!pattern.empty()) {
    const bool wild = IsOneOf(pattern[0], "*?");
    if (pattern[0] == '\\' && pattern.size() > 1) pattern.remove_prefix(1);
    const size_t size = CharacterSize(pattern);
    elements.push_back(std::string(wild ? "" : "\\").append(pattern.substr(0, size)));
    pattern.remove_prefix(size);
  }
  return elements;
}

}  // namespace

Result<> Expander::Spend(size_t bytes) {
  spent_ += bytes;
  if (spent_ <= kMaxWork) return {};
  return Fail(Code::kLimitExceeded, "the variables expand to more than 64 MiB in all");
}

bool Expander::Take(char c) {
  const bool there = rest_.starts_with(c);
  if (there) rest_.remove_prefix(1);
  return there;
}

Result<std::string> Expander::Word(std::string_view text) {
  rest_ = text;
  return TakeUntil("", false);
}

Result<std::string> Expander::Body(std::string_view text) {
  std::string out;
  for (rest_ = text; !rest_.empty();) {
    if (Take('$')) {
      DSEC_LET(const std::string value, TakeVariable());
      out += value;
      continue;
    }
    if (rest_.size() > 1 && rest_[0] == '\\' && IsOneOf(rest_[1], "$`\\\n")) {
      rest_.remove_prefix(1);
      if (Take('\n')) continue;
    }
    out += rest_[0];
    rest_.remove_prefix(1);
  }
  return out;
}

Result<std::string> Expander::TakeUntil(std::string_view stops, bool is_pattern) {
  std::string out;
  while (!rest_.empty() && !IsOneOf(rest_[0], stops)) {
    const char c = rest_[0];
    rest_.remove_prefix(1);
    if (c == '$' || c == '"' || c == '\'') {
      DSEC_LET(const std::string part, c == '$' ? TakeVariable() : TakeQuoted(c));
      out += part;
    } else if (c != escape_) {
      out += c;
    } else if (!rest_.empty()) {
      out.append(is_pattern ? "\\" : "").push_back(rest_[0]);
      rest_.remove_prefix(1);
    }
  }
  if (rest_.empty() && !stops.empty()) return BadWord("a \"${\" is never closed");
  return out;
}

Result<std::string> Expander::TakeQuoted(char quote) {
  std::string out;
  while (!Take(quote)) {
    if (rest_.empty()) return BadWord(std::string("a ") + quote + " is never closed");
    if (quote == '"' && Take('$')) {
      DSEC_LET(const std::string value, TakeVariable());
      out += value;
      continue;
    }
    if (quote == '"' && rest_.size() > 1 && rest_[0] == escape_ &&
        (rest_[1] == escape_ || IsOneOf(rest_[1], "\"$"))) {
      rest_.remove_prefix(1);
    }
    out += rest_[0];
    rest_.remove_prefix(1);
  }
  return out;
}

// A shell's own parameters, such as $1 and $@, are names that are never set.
std::string Expander::TakeName() {
  if (rest_.empty()) return "";
  const bool number = std::isdigit(static_cast<unsigned char>(rest_[0])) != 0;
  const auto continues = [&](unsigned char c) {
    return number ? std::isdigit(c) != 0 : std::isalnum(c) != 0 || c == '_';
  };
  size_t size = std::ranges::find_if_not(rest_, continues) - rest_.begin();
  if (IsOneOf(rest_[0], "@*#?-$!")) size = 1;
  std::string name(rest_.substr(0, size));
  rest_.remove_prefix(size);
  return name;
}

Result<std::string> Expander::TakeVariable() {
  const bool braced = Take('{');
  const std::string name = TakeName();
  if (name.empty() && !braced) return "$";
  if (name.empty()) return BadWord("a \"${\" names no variable");
  const std::string* value = lookup_(name);
  DSEC_TRY(Spend(value != nullptr ? value->size() : 0));
  if (!braced || Take('}')) return value != nullptr ? *value : "";
  if (depth_ == kMaxNesting) return BadWord("variables are nested too deeply, past 32 levels");
  ++depth_;
  auto modified = TakeModified(name);
  --depth_;
  if (modified) Take('}');
  return modified;
}

Result<std::string> Expander::TakeModified(const std::string& name) {
  const std::string* found = lookup_(name);
  std::string value = found != nullptr ? *found : "";
  const bool colon = Take(':');
  if (rest_.empty()) return BadWord("a \"${\" is never closed");
  const char kind = rest_[0];
  if (!IsOneOf(kind, colon ? "-+?" : "-+?#%/")) {
    return Fail(Code::kUnsupported,
                "${" + name + (colon ? ":" : "") + kind + "...} is not a known substitution");
  }
  Take(kind);
  if (IsOneOf(kind, "-+?")) {
    DSEC_LET(std::string word, TakeUntil("}", false));
    const bool set = colon ? !value.empty() : found != nullptr;
    if (kind == '+') return set ? word : "";
    if (set) return value;
    if (kind == '-') return word;
    return BadWord(name + ": " + (word.empty() ? "it must have a value" : word));
  }
  const bool doubled = Take(kind);
  DSEC_LET(const std::string pattern, TakeUntil(kind == '/' ? "/}" : "}", true));
  if (kind == '/') {
    Take('/');
    DSEC_LET(const std::string replacement, TakeUntil("}", false));
    return Replace(value, pattern, replacement, doubled);
  }
  DSEC_LET(const auto size, MatchStart(pattern, value, doubled, kind == '%'));
  return value.substr(kind == '#' ? size.value_or(0) : 0, value.size() - size.value_or(0));
}

Result<std::optional<size_t>> Expander::MatchStart(std::string_view pattern, std::string_view text,
                                                   bool longest, bool backwards) {
  std::vector<std::string> elements = ElementsOf(pattern);
  if (backwards) std::ranges::reverse(elements);
  std::vector<bool> reached(elements.size() + 1);  // By how many elements match what was taken.
  reached[0] = true;
  std::optional<size_t> best;
  for (size_t taken = 0; std::ranges::count(reached, true) != 0;) {
    DSEC_TRY(Spend(reached.size()));
    for (size_t i = 0; i < elements.size(); ++i) {
      if (reached[i] && elements[i] == "*") reached[i + 1] = true;
    }
    if (reached.back()) best = taken;
    if (taken == text.size() || (best && !longest)) break;

    size_t start = backwards ? text.size() - taken - 1 : taken;
    while (backwards && start > 0 && (text[start] & 0xc0) == 0x80) --start;
    const std::string_view character = text.substr(
        start, backwards ? text.size() - taken - start : CharacterSize(text.substr(start)));
    taken += character.size();
    reached.back() = false;
    for (size_t i = elements.size(); i-- > 0;) {
      if (!reached[i] || elements[i] == "*") continue;
      reached[i] = false;
      if (elements[i] == "?" || elements[i].substr(1) == character) reached[i + 1] = true;
    }
  }
  return best;
}

Result<std::string> Expander::Replace(std::string_view text, std::string_view pattern,
                                      std::string_view replacement, bool all) {
  std::string out;
  while (!text.empty()) {
    DSEC_LET(const auto size, MatchStart(pattern, text, true, false));
    const bool found = size.value_or(0) != 0;
    const size_t step = found ? *size : CharacterSize(text);
    DSEC_TRY(Spend(found ? replacement.size() : 0));
    out += found ? replacement : text.substr(0, step);
    text.remove_prefix(step);
    if (found && !all) break;
  }
  return out.append(text);
}

}  // namespace dsec::build
