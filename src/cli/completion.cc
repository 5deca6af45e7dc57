#include "cli/completion.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"
#include "cli/completion_values.h"
#include "cli/display/printable.h"
#include "cli/option_traits.h"
#include "cli/shells/scripts.h"
#include "cli/shells/shell_words.h"

namespace dsec::cli {
namespace {

// How far the finished words have led.
struct Position {
  const Subcommand* command;
  std::string path;
  const Option* awaited = nullptr;  // Its value comes next.
  Words arguments;
  std::string project;
  bool in_program = false;
};

const Option* FindOption(const Subcommand& command, std::string_view name) {
  for (const Option& option : command.options) {
    if (std::ranges::count(Split(option.names, ','), name) > 0) return &option;
  }
  return nullptr;
}

void Step(Position& at, const std::string& word) {
  if (const Option* option = std::exchange(at.awaited, nullptr)) {
    if (option->names == "--project") at.project = word;
  } else if (word == "--") {
    at.in_program = true;
  } else if (word.size() > 1 && word.starts_with('-')) {
    const size_t equals = word.find('=');
    const Option* named = FindOption(*at.command, word.substr(0, equals));
    if (named != nullptr && TakesValue(*named)) at.awaited = named;
    if (at.awaited != nullptr && equals != std::string::npos) Step(at, word.substr(equals + 1));
  } else if (const auto child = std::ranges::find(at.command->children, word, &Subcommand::name);
             child != at.command->children.end() && at.arguments.empty()) {
    at.command = &*child;
    at.path += (at.path.empty() ? "" : " ") + word;
  } else {
    at.arguments.push_back(word);
  }
}

const Option* NextArgument(const Position& at) {
  size_t given = at.arguments.size();
  for (const Option& option : at.command->options) {
    if (IsPositional(option) && (Repeats(option) || given-- == 0)) return &option;
  }
  return nullptr;
}

Choices OptionsAt(const Position& at) {
  Choices choices{.candidates = {{"--help", "Print this help"}}};
  if (at.path.empty()) choices.candidates.push_back({"--version", "Print the version"});
  for (const Option& option : at.command->options) {
    if (IsPositional(option)) continue;
    choices.candidates.push_back({std::string(Split(option.names, ',').back()), option.help});
  }
  return choices;
}

Choices ChoicesAt(const Position& at, const std::string& typed) {
  if (at.in_program) return {};
  if (at.awaited != nullptr) return ValuesAt({at.path, *at.awaited, typed, at.project});
  if (typed.starts_with('-')) {
    const size_t equals = typed.find('=');
    if (equals == std::string::npos) return OptionsAt(at);
    const Option* option = FindOption(*at.command, typed.substr(0, equals));
    if (option == nullptr) return {};
    Choices choices = ValuesAt({at.path, *option, typed.substr(equals + 1), at.project});
    for (Candidate& one : choices.candidates) one.word.insert(0, typed, 0, equals + 1);
    return choices;
  }
  Choices choices;
  if (const Option* argument = NextArgument(at)) {
    choices = ValuesAt({at.path, *argument, typed, at.project});
    // A name such as "--all" would be taken for an option.
    std::erase_if(choices.candidates, [&](const Candidate& one) {
      return one.word.starts_with('-') || std::ranges::count(at.arguments, one.word) > 0;
    });
  } else if (at.arguments.empty()) {
    for (const Subcommand& child : at.command->children) {
      choices.candidates.push_back({child.name, child.summary});
    }
  }
  return choices;
}

// Words such as "time" may come first, and an alias has another name.
Position PositionAfter(const Subcommand& root, const Words& finished) {
  auto word = std::ranges::find_if(
      finished, [&](const std::string& one) { return Split(one, '/').back() == root.name; });
  if (word == finished.end()) word = finished.begin();
  Position at{&root};
  while (++word != finished.end() && !at.in_program) Step(at, *word);
  return at;
}

// `_describe` takes "word:description".
std::string ForZsh(const Candidate& candidate) {
  std::string line;
  for (const char c : candidate.word) {
    if (c == ':' || c == '\\') line += '\\';
    line += c;
  }
  return candidate.description.empty() ? line : line + ":" + Printable(candidate.description);
}

}  // namespace

Result<std::string_view> CompletionScript(std::string_view shell) {
  if (shell == "bash") return BashCompletion();
  if (shell == "zsh") return ZshCompletion();
  if (shell == "fish") return FishCompletion();
  return Fail(Code::kInvalidArgument,
              "the shell must be bash, zsh or fish, not '" + std::string(shell) + "'");
}

std::string Complete(const Subcommand& root, const Words& arguments) {
  constexpr auto kKinds = std::to_array<const char*>({"words", "beginnings", "files", "folders"});
  if (arguments.size() < 2) return "";
  const std::string& shell = arguments[0];
  const std::string& line = arguments[1];
  const std::string replaced = arguments.size() > 2 ? arguments[2] : "";
  Words words = SplitTyped(line).words;
  if (words.size() < 2 || !line.ends_with(replaced)) return "";
  const std::string typed = words.back();
  words.pop_back();
  // Readline keeps what is before an open quote, a ":" or a "=".
  const TypedLine kept = SplitTyped(line.substr(0, line.size() - replaced.size()));
  if (!typed.starts_with(kept.words.back())) return "";

  const Choices choices = ChoicesAt(PositionAfter(root, words), typed);
  std::string answer = std::string(kKinds.at(static_cast<size_t>(choices.kind))) + "\n";
  for (const Candidate& one : choices.candidates) {
    // A name with control characters could not be shown, nor sent on one line.
    if (one.word.empty() || !one.word.starts_with(typed) || Printable(one.word) != one.word)
      continue;
    // Fish would insert the tilde unquoted, and then take it for a home folder.
    if (shell == "fish" && typed.empty() && one.word.starts_with('~')) continue;
    if (shell == "bash") {
      answer += QuoteForBash(one.word.substr(kept.words.back().size()), kept.open_quote);
    } else {
      answer += shell == "zsh" ? ForZsh(one) : one.word + "\t" + Printable(one.description);
    }
    answer += '\n';
  }
  return answer;
}

}  // namespace dsec::cli
