#include "workflow/build/dockerfile.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <boost/json/parse.hpp>
#include <set>

#include "base/json_text.h"
#include "base/text.h"
#include "workflow/build/encoding.h"

namespace dsec::build {
namespace {

constexpr std::array kKeywords = std::to_array<std::string_view>(
    {"ADD", "ARG", "CMD", "COPY", "ENTRYPOINT", "ENV", "EXPOSE", "FROM", "HEALTHCHECK", "LABEL",
     "MAINTAINER", "ONBUILD", "RUN", "SHELL", "STOPSIGNAL", "USER", "VOLUME", "WORKDIR"});

bool IsBlank(char c) { return c == ' ' || c == '\t'; }

Failure BadSyntax(int line, std::string message) {
  return AtLine(line, {Code::kInvalidArgument, std::move(message)});
}

// The first place from `at` on that is one of `stops`, and neither quoted nor escaped.
size_t FindUnquoted(std::string_view text, size_t at, std::string_view stops, char escape) {
  for (char quote = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == escape && quote != '\'') {
      ++at;
    } else if (quote != 0) {
      if (c == quote) quote = 0;
    } else if (c == '"' || c == '\'') {
      quote = c;
    } else if (stops.find(c) != std::string_view::npos) {
      return at;
    }
  }
  return text.size();
}

// Finds what a shell would take for heredocs: not <<<, and not a shift in arithmetic.
std::vector<Heredoc> FindHeredocs(std::string_view text) {
  std::vector<Heredoc> found;
  for (size_t at = 0; (at = FindUnquoted(text, at, "<(#", '\\')) < text.size();) {
    const std::string_view rest = text.substr(at);
    if (rest[0] == '#' && (at == 0 || IsBlank(text[at - 1]))) break;
    if (rest.starts_with("((")) {
      at = std::min(text.find("))", at), text.size());
    } else if (rest.starts_with("<<<")) {
      at += 3;
    } else if (!rest.starts_with("<<")) {
      ++at;
    } else {
      size_t start = rest.starts_with("<<-") ? 3 : 2;
      while (start < rest.size() && IsBlank(rest[start])) ++start;
      const size_t end = FindUnquoted(rest, start, " \t<>|&;()", '\\');
      Heredoc heredoc{.marker = std::string(rest.substr(0, end)),
                      .name = std::string(rest.substr(start, end - start))};
      const auto quotes = [](char c) { return c == '"' || c == '\'' || c == '\\'; };
      heredoc.quoted = std::erase_if(heredoc.name, quotes) != 0;
      if (!heredoc.name.empty()) found.push_back(std::move(heredoc));
      at += end;
    }
  }
  return found;
}

std::string TitleOf(std::string_view text) {
  constexpr size_t kLongest = 160;
  std::string title;
  for (const char c : text) {
    if (!IsBlank(c) || !title.ends_with(' ')) title += IsBlank(c) ? ' ' : c;
  }
  if (title.size() <= kLongest) return title;
  return title.substr(0, Utf8Prefix(title.substr(0, kLongest))) + "...";
}

class Parser {
 public:
  explicit Parser(std::string_view text) : lines_(Split(text, '\n')) {}

  Result<Dockerfile> Parse() {
    DSEC_TRY(ReadDirectives());
    while (SkipComments()) {
      DSEC_LET(file_.instructions.emplace_back(), ReadInstruction());
    }
    return std::move(file_);
  }

 private:
  int Number() const { return static_cast<int>(next_) + 1; }

  // Comments are never taken, so theirs may be any encoding.
  Result<std::string_view> TakeLine() {
    const std::string_view line = lines_[next_];
    if (Utf8Prefix(line) != line.size()) {
      return BadSyntax(Number(), "the line is neither UTF-8 nor UTF-16; save the file as UTF-8");
    }
    ++next_;
    return line;
  }

  // False at the end of the file.
  bool SkipComments() {
    for (; next_ < lines_.size(); ++next_) {
      const std::string_view line = Trim(lines_[next_]);
      if (!line.empty() && line[0] != '#') return true;
    }
    return false;
  }

  Result<> ReadDirectives() {
    for (std::set<std::string> seen; next_ < lines_.size(); ++next_) {
      const std::string_view line = Trim(lines_[next_]);
      const size_t equals = line.find('=');
      if (!line.starts_with('#') || equals == std::string_view::npos) break;
      const std::string name = Lowercase(Trim(line.substr(1, equals - 1)));
      const std::string_view value = Trim(line.substr(equals + 1));
      if (name != "escape" && name != "syntax" && name != "check") break;
      if (!seen.insert(name).second) return BadSyntax(Number(), name + " is set twice");
      if (name == "syntax" && value.find("docker/dockerfile") == std::string_view::npos) {
        return AtLine(Number(), {Code::kUnsupported, "only docker/dockerfile's syntax is known"});
      }
      if (name != "escape") continue;
      if (value != "\\" && value != "`") return BadSyntax(Number(), "escape must be \\ or `");
      file_.escape = value[0];
    }
    return {};
  }

  Result<std::string> JoinLines() {
    std::string joined;
    do {
      DSEC_LET(const std::string_view line, TakeLine());
      const std::string_view bare = line.substr(0, line.find_last_not_of(" \t") + 1);
      const size_t escapes = bare.size() - (bare.find_last_not_of(file_.escape) + 1);
      if (escapes % 2 == 0) return joined.append(line);
      joined += bare.substr(0, bare.size() - 1);
    } while (SkipComments());
    return joined;
  }

  Result<Instruction> ReadInstruction() {
    Instruction instruction{.line = Number()};
    DSEC_LET(const std::string joined, JoinLines());
    std::string_view rest = Trim(joined);
    const auto take_word = [&] {
      const std::string_view word = rest.substr(0, FindUnquoted(rest, 0, " \t", file_.escape));
      rest = Trim(rest.substr(word.size()));
      return word;
    };
    const std::string_view written = take_word();
    std::string& keyword = instruction.keyword;
    for (const unsigned char c : written) keyword += static_cast<char>(std::toupper(c));
    if (std::ranges::count(kKeywords, keyword) == 0) {
      return BadSyntax(instruction.line,
                       fmt::format("there is no instruction \"{}\"", TitleOf(written)));
    }
    instruction.title = TitleOf(keyword + " " + std::string(rest));
    while (rest.starts_with("--")) {
      const std::string_view flag = take_word().substr(2);
      if (flag.empty()) break;
      const size_t equals = flag.find('=');
      instruction.flags.push_back({std::string(flag.substr(0, equals))});
      if (equals != std::string_view::npos)
        instruction.flags.back().value = flag.substr(equals + 1);
    }
    if (rest.empty()) return BadSyntax(instruction.line, keyword + " needs an argument");
    instruction.arguments = rest;
    const auto exec_form = ParseExecForm(rest);
    const auto has_nul = [](const std::string& word) { return word.find('\0') != word.npos; };
    if (exec_form && std::ranges::any_of(*exec_form, has_nul)) {
      return BadSyntax(instruction.line, "no argument can hold \\u0000");
    }
    if (keyword == "RUN" || keyword == "COPY" || keyword == "ADD" || keyword == "ONBUILD") {
      if (!exec_form) instruction.heredocs = FindHeredocs(rest);
    }
    for (Heredoc& heredoc : instruction.heredocs) DSEC_TRY(ReadBody(instruction.line, heredoc));
    return instruction;
  }

  Result<> ReadBody(int start, Heredoc& heredoc) {
    std::string hint;
    while (next_ < lines_.size()) {
      DSEC_LET(std::string_view line, TakeLine());
      while (heredoc.marker.starts_with("<<-") && line.starts_with('\t')) line.remove_prefix(1);
      if (line == heredoc.name) return {};
      if (hint.empty() && Trim(line) == heredoc.name) {
        hint = fmt::format("; remove the white space around it on line {}", next_);
      }
      heredoc.body.append(line).append("\n");
    }
    return BadSyntax(start, fmt::format("the heredoc never ends: no line holds just \"{}\"{}",
                                        TitleOf(heredoc.name), hint));
  }

  std::vector<std::string_view> lines_;
  size_t next_ = 0;
  Dockerfile file_;
};

}  // namespace

Result<Dockerfile> ParseDockerfile(std::string_view bytes) {
  if (bytes.size() > kMaxDockerfileSize) {
    return Fail(Code::kLimitExceeded, "the Dockerfile is larger than 4 MiB");
  }
  const auto text = DecodeText(bytes);
  if (!text) return Fail("Dockerfile", text.error());
  return Parser(*text).Parse();
}

std::vector<std::string> SplitWords(std::string_view text, char escape) {
  std::vector<std::string> words;
  for (size_t at = 0; at < text.size(); ++at) {
    const size_t end = FindUnquoted(text, at, " \t", escape);
    if (end > at) words.emplace_back(text.substr(at, end - at));
    at = end;
  }
  return words;
}

std::optional<std::vector<std::string>> ParseExecForm(std::string_view text) {
  if (!text.starts_with('[')) return std::nullopt;
  boost::json::error_code error;
  const boost::json::value array = boost::json::parse(text, error);
  if (error) return std::nullopt;
  std::vector<std::string> words;
  for (const boost::json::value& word : array.get_array()) {
    if (!word.is_string()) return std::nullopt;
    words.emplace_back(word.get_string().data(), word.get_string().size());
  }
  return words;
}

Failure AtLine(int line, Error error) {
  return Fail(fmt::format("Dockerfile line {}", line), std::move(error));
}

}  // namespace dsec::build
