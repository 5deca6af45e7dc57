// What graders, functions and commands write.
#include <algorithm>
#include <boost/json/parse.hpp>
#include <cmath>

#include "base/base64.h"
#include "base/json_text.h"
#include "cli/display/printable.h"
#include "target.h"
#include "workflow/functions/compact_json.h"
#include "workflow/judge/compare.h"
#include "workflow/verify/rewards.h"

namespace dsec::fuzz {
namespace {

bool IsGraded(const Verdict& verdict) {
  for (const auto& [name, value] : verdict.rewards) Require(std::isfinite(value), "it is finite");
  Require(verdict.reward ? std::isfinite(*verdict.reward) : !verdict.detail.empty(),
          "a verdict has a finite reward, or says why not");
  if (verdict.status == Grading::kGraded) return true;
  Require(verdict.status == Grading::kMalformed && !verdict.reward && verdict.rewards.empty(),
          "a malformed file gives no reward");
  return false;
}

// Boost.JSON reads the last digits of a fraction differently near the end of a text.
bool AreNear(double one, double other) {
  return std::abs(one - other) <= 1e-300 + (1e-13 * std::abs(one));
}

void CheckRewards(std::string_view input) {
  const Verdict text = verify::FromRewardText(input);
  const Verdict json = verify::FromRewardJson(input);
  const bool graded = IsGraded(json);
  if (IsGraded(text) && graded) {
    Require(AreNear(*text.reward, *json.reward), "a number is the same in both files");
  }
}

void CheckJunit(std::string_view input) {
  const Verdict easy = verify::FromJunit(input, {"t.py::a"});
  const Verdict hard = verify::FromJunit(input, {"t.py::a", "tests/t.py::C::b[x::y]"});
  Require(IsGraded(easy) == IsGraded(hard) && easy.reward >= hard.reward,
          "asking for more tests never raises the reward");

  std::string name;
  for (const char c : input) {
    const bool special = std::string_view("<&\"\t\r\n").find(c) != std::string_view::npos;
    name += special ? "&#" + std::to_string(c) + ";" : std::string(1, c);
  }
  for (const std::string mishap : {"", "<failure/>"}) {
    std::string report = R"(<testsuite><testcase classname="t" name="a[)";
    report.append(name).append("]\">").append(mishap).append("</testcase></testsuite>");
    const Verdict verdict = verify::FromJunit(report, {"t.py::a[" + std::string(input) + "]"});
    Require(!IsGraded(verdict) || verdict.reward == (mishap.empty() ? 1 : 0),
            "a test counts as it ended, whatever its parameters are");
  }
}

bool AreAlike(const boost::json::value& one, const boost::json::value& other) {
  if (one.kind() != other.kind()) return false;
  if (one.is_array()) return std::ranges::equal(one.get_array(), other.get_array(), AreAlike);
  if (one.is_double()) {
    return !std::isfinite(one.get_double()) || AreNear(one.get_double(), other.get_double());
  }
  if (!one.is_object()) return one == other;
  return one.get_object().size() == other.get_object().size() &&
         std::ranges::all_of(one.get_object(), [&](const auto& member) {
           return AreAlike(member.value(), other.at(member.key()));
         });
}

void CheckCompactJson(std::string_view input) {
  const auto depth = static_cast<int64_t>(boost::json::parse_options().max_depth);
  for (const auto order : {functions::KeyOrder::kKept, functions::KeyOrder::kSorted}) {
    const Result<std::string> compact = functions::CompactJson(input, order, depth);
    if (!Accepted(compact)) return;
    Require(functions::CompactJson(*compact, order, depth).value() == *compact, "it stays compact");
    Require(AreAlike(boost::json::parse(input), boost::json::parse(*compact)), "it means the same");
  }
}

void CheckEncodings(std::string_view input) {
  std::string quoted;
  AppendJsonString(quoted, input);
  const std::string read(boost::json::parse(quoted).as_string());
  Require((read == input) == (Utf8Prefix(input) == input.size()), "just UTF-8 comes back as JSON");
  Require(FromBase64(ToBase64(input)) == input, "any bytes come back as Base64");
  if (const std::optional<std::string> bytes = FromBase64(input)) {
    Require(ToBase64(*bytes).size() == input.size(), "no stray byte is taken for Base64");
  }
}

// The expected output on a line, and then the program's.
void CheckComparison(std::string_view input) {
  using Kind = judge::Comparison::Kind;
  const std::string_view expected = TakeLine(input);
  const bool same_words = judge::Matches(input, expected, {Kind::kTokens});
  const bool close = judge::Matches(input, expected, {Kind::kFloat, 1e-6});
  Require(same_words == judge::Matches(expected, input, {Kind::kTokens}), "words match both ways");
  Require(!same_words || close, "the same words are close");
  Require(!close || judge::Matches(input, expected, {Kind::kFloat, 1e-3}), "close stays close");
}

void CheckTerminalText(std::string_view input) {
  const std::string quoted = cli::JsonString(input);
  for (const std::string& shown : {cli::Printable(input), quoted}) {
    const auto is_control = [](unsigned char c) { return c < ' ' || c == 0x7f; };
    Require(Utf8Prefix(shown) == shown.size() && std::ranges::none_of(shown, is_control) &&
                shown.find("\xc2\x9b") == std::string::npos &&
                shown.find("\xe2\x80\xae") == std::string::npos,
            "nothing steers the terminal");
    Require(cli::Printable(shown) == shown, "what is printable stays");
  }
  Require((boost::json::parse(quoted).as_string() == input) == (Utf8Prefix(input) == input.size()),
          "just UTF-8 comes back as JSON");
}

}  // namespace

std::vector<Target> GradingTargets() {
  return {
      {"rewards",
       CheckRewards,
       {"1\n", "\xef\xbb\xbf-0.25e-3\r\n", "0.30000000000000004", R"({"reward": 1, "é": 2.5e9})"}},
      {"junit",
       CheckJunit,
       {R"(<?xml version="1.0"?><testsuites><testsuite><testcase classname="t" name="a"/>)"
        R"(<testcase classname="tests.t.C" name="b[x::y]" status="run"><skipped/></testcase>)"
        "</testsuite></testsuites>",
        "<!DOCTYPE a [<!ENTITY b 'c'>]><testsuite>&b;</testsuite>", "x.py::é/y"}},
      {"compact_json",
       CheckCompactJson,
       {R"({"b": [1, -2.50e3, true, null, {}], "a": "\u00e9\ud83d\ude00\n:", "b": {"y": 1, "x": []}})",
        " 123456789012345678901234567890 "}},
      {"encodings", CheckEncodings, {"a\"\\\n\x7f é € \xf0\x9f\x98\x80", "YWI="}},
      {"comparison",
       CheckComparison,
       {"1 0.5 -1e9 nan a\n+1.0  0.5000001\t-1000000000 NaN a\n",
        "12345678901234567890 inf\n12345678901234567890.00 inf"}},
      {"terminal_text",
       CheckTerminalText,
       {"a\x1b[2J\r\n\"\\ é \xc2\x9b \xe2\x80\xa8 \xf0\x9f\x98\x80", "\xc0\x9b \xed\xa0\x80"}},
  };
}

}  // namespace dsec::fuzz
