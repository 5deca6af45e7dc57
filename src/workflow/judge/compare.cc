#include "workflow/judge/compare.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <optional>

namespace dsec::judge {
namespace {

bool IsSpace(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }
bool IsDigit(char c) { return c >= '0' && c <= '9'; }

// Empty at the end.
std::string_view TakeToken(std::string_view& text) {
  const auto* begin = std::ranges::find_if_not(text, IsSpace);
  const auto* end = std::find_if(begin, text.end(), IsSpace);
  text = {end, text.end()};
  return {begin, end};
}

// Whether it was a minus.
bool TakeSign(std::string_view& token) {
  const bool negative = token.starts_with('-');
  if (negative || token.starts_with('+')) token.remove_prefix(1);
  return negative;
}

struct Integer {
  bool negative = false;
  std::string_view digits;  // Without leading zeros.
  bool operator==(const Integer&) const = default;
};

std::optional<Integer> ParseInteger(std::string_view token) {
  const bool negative = TakeSign(token);
  if (token.empty() || !std::ranges::all_of(token, IsDigit)) return std::nullopt;
  return Integer{negative, token.substr(std::min(token.find_first_not_of('0'), token.size()))};
}

std::string_view WithoutZeroFraction(std::string_view token) {
  const size_t last = token.find_last_not_of('0');
  return last != std::string_view::npos && token[last] == '.' ? token.substr(0, last) : token;
}

template <typename Number>
std::optional<long double> ParseAs(std::string_view token) {
  Number number = 0;
  const auto [end, error] = std::from_chars(token.begin(), token.end(), number);
  if (error != std::errc() || end != token.end()) return std::nullopt;
  return number;
}

std::optional<long double> ParseNumber(std::string_view token) {
  const bool negative = TakeSign(token);
  if (token.starts_with('-')) return std::nullopt;
  std::optional<long double> number = ParseAs<double>(token);
  // Slower, with a wider range. Given a word that starts like "nan", libstdc++ 12 reads past its
  // end.
  if (!number && token.find_first_of("0123456789.") == 0) number = ParseAs<long double>(token);
  if (number && negative) number = -*number;
  return number;
}

bool AreClose(std::string_view output, std::string_view expected, double tolerance) {
  const std::optional<Integer> whole = ParseInteger(expected);
  if (whole && whole->digits.size() > std::numeric_limits<double>::digits10) {
    return ParseInteger(WithoutZeroFraction(output)) == whole;
  }
  const std::optional<long double> want = ParseNumber(expected);
  const std::optional<long double> got = want ? ParseNumber(output) : std::nullopt;
  if (!want || !got) return false;
  if (std::isnan(*want)) return std::isnan(*got);
  if (std::isinf(*want)) return *got == *want;
  const long double allowed = tolerance * (whole ? 1 : std::max(1.0L, std::abs(*want)));
  // Reading decimals rounds them, which must not reject a difference of just the tolerance.
  const long double rounding =
      std::min(std::abs(*want) * 2 * std::numeric_limits<double>::epsilon(), allowed / 1000);
  return std::abs(*got - *want) <= allowed + rounding;
}

}  // namespace

bool Matches(std::string_view output, std::string_view expected, const Comparison& comparison) {
  if (output == expected) return true;
  if (comparison.kind == Comparison::Kind::kExact) return false;
  const bool numeric = comparison.kind == Comparison::Kind::kFloat;
  while (true) {
    const std::string_view got = TakeToken(output);
    const std::string_view want = TakeToken(expected);
    if (got.empty() || want.empty()) return got == want;
    if (got != want && !(numeric && AreClose(got, want, comparison.tolerance))) return false;
  }
}

}  // namespace dsec::judge
