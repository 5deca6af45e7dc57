// A build's Dockerfile and .dockerignore.
#include "base/json_text.h"
#include "target.h"
#include "workflow/build/dockerfile.h"
#include "workflow/build/expand.h"
#include "workflow/build/ignore.h"
#include "workflow/build/paths.h"
#include "workflow/build/plan.h"

namespace dsec::fuzz {
namespace {

bool IsTextWithout(std::string_view input, std::string_view characters) {
  return Utf8Prefix(input) == input.size() && input.find('\0') == std::string_view::npos &&
         input.find_first_of(characters) == std::string_view::npos;
}

// All that it says, or why it is refused.
std::string MeaningOf(std::string_view dockerfile) {
  const Result<build::Dockerfile> file = build::ParseDockerfile(dockerfile);
  if (!Accepted(file)) return file.error().message;
  std::string meaning;
  int line = 0;
  for (const build::Instruction& instruction : file->instructions) {
    Require(std::exchange(line, instruction.line) < instruction.line, "lines count upwards");
    Require(IsTextWithout(instruction.title, "\n"), "a title is one line of text");
    Require(!build::SplitWords(instruction.arguments, file->escape).empty(),
            "there is an argument");
    meaning += std::to_string(line) + instruction.keyword + instruction.arguments;
    for (const auto& [name, value] : instruction.flags) meaning += name + value.value_or("");
    for (const build::Heredoc& heredoc : instruction.heredocs) meaning += heredoc.body;
  }
  return meaning;
}

void CheckDockerfile(std::string_view input) {
  const std::string meaning = MeaningOf(input);
  if (IsTextWithout(input, "\r")) {
    std::string saved = "\xef\xbb\xbf";
    for (const char c : input) saved.append(c == '\n' ? "\r" : "") += c;
    Require(MeaningOf(saved) == meaning, "saving it on Windows changes nothing");
  }
  const Result<build::Plan> plan = build::MakePlan(input, {.args = {{"A", "given"}}});
  if (!Accepted(plan)) return;
  Require(plan->stages.back().needed, "the last stage is built");
  for (size_t i = 0; i < plan->stages.size(); ++i) {
    const std::optional<size_t> base = plan->stages[i].base.stage;
    Require(!base || (*base < i && plan->stages[*base].needed),
            "a stage's base is built before it");
  }
}

// The value of $V on a line, and then a text.
void CheckExpansion(std::string_view input) {
  const std::string value(TakeLine(input));
  const auto expand = [&](auto how, std::string_view text) {
    build::Expander expander(
        '\\', [&](const std::string& name) { return name == "V" ? &value : nullptr; });
    // Reaching the whole limit would take seconds.
    Require(expander.Spend((64 << 20) - 100'000).has_value(), "the limit is 64 MiB");
    const Result<std::string> expanded = (expander.*how)(text);
    return Accepted(expanded) ? std::optional(*expanded) : std::nullopt;
  };
  expand(&build::Expander::Word, input);
  const std::optional<std::string> body = expand(&build::Expander::Body, input);
  if (input.find_first_of("$\\") == std::string::npos) Require(body == input, "plain text stays");
  std::string escaped;
  for (const char c : input) escaped += {'\\', c};
  Require(expand(&build::Expander::Word, escaped) == input, "escaped text stays");

  if (value.empty() || !IsTextWithout(value, "") || !IsTextWithout(input, "$\\\"'[}")) return;
  for (const std::string start : {"${V##", "${V%%"}) {
    const auto left = expand(&build::Expander::Word, start + std::string(input) + "}");
    Require(!left || left->empty() == build::MatchesName(input, value),
            "a pattern removes all of a value just if it matches it");
  }
}

// A path on a line, and then the file.
void CheckDockerignore(std::string_view input) {
  const std::string path = build::CleanPath(TakeLine(input));
  Require(build::CleanPath(path) == path, "a clean path stays");
  const Result<build::IgnoreRules> rules = build::IgnoreRules::Parse(input);
  if (!Accepted(rules) || rules->Ignores(path)) return;
  for (std::string_view above = path; !(above = build::DirectoryOf(above)).empty();) {
    Require(!rules->Ignores(above) || rules->MayKeepBeneath(above),
            "no folder is passed over that holds a file to keep");
  }
}

}  // namespace

std::vector<Target> BuildTargets() {
  using std::string_literals::operator""s;
  return {
      {"dockerfile",
       CheckDockerfile,
       {"ARG A B=${A:-x}\nFROM --platform=$BUILDPLATFORM $B AS one\nRUN a \\\n# c\n  b\n"
        "FROM one\nCOPY --from=0 --link a b\nCMD [\"a\", \"\\u00e9\"]\n",
        "# syntax=docker/dockerfile:1\n# escape=`\nFROM scratch\nENV a=\"b c\" `\n d='é'\n",
        "FROM a\nRUN <<-\"A\" cat <<B <<<c $((1<<2))\n\tone\n\tA\ntwo\nB\n",
        "\xff\xfe"
        "F\0R\0O\0M\0 \0a\0\r\0\n\0"s}},
      {"expansion",
       CheckExpansion,
       {"a.é.c\n${V%.*} \"${V##*.}\" '$V' \\$V $1", "aba\n${V//a/${U:-$V}}${V:+x}${U?why}",
        "aébc\n*é?c"}},
      {"dockerignore",
       CheckDockerignore,
       {"a/b/c.txt\n# all\n*\n!a/**/*.txt\n", "./a/../é/b\n**/[^a-c]?\n/é/**\n!**b\n\\*\n"}},
  };
}

}  // namespace dsec::fuzz
