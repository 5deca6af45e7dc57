#include "cli/manual.h"

#include <fmt/core.h>

#include <array>
#include <span>

#include "base/text.h"
#include "base/version.h"
#include "cli/option_traits.h"

namespace dsec::cli {
namespace {

struct Term {
  std::string_view name;
  std::string_view meaning;
};

constexpr std::string_view kDescription =
    R"(dsec runs commands in sandboxes: containers and virtual machines that keep their
files and processes from one command to the next, and can be paused, forked and graded.
It is both the server and its client. Client commands need no root.

A command that loses its connection retries for 60 seconds. So it survives a restart of
the server, and never runs twice.)";

constexpr auto kGeneralOptions = std::to_array<Term>({
    {"-h, --help", "Print the help of dsec, or of the command that it follows."},
    {"--version", "Print the version."},
});

constexpr auto kStatuses = std::to_array<Term>({
    {"0", "Success."},
    {"1", "An error, which standard error describes."},
    {"2", "Wrong usage."},
    {"3",
     "verify found no reward, leaks or image check found something, or eval flagged a task "
     "or could not score an attempt."},
    {"124", "The program's --timeout ran out."},
    {"125", "In place of 1 and 2 for run, exec, shell, call, verify and eval: dsec itself failed."},
    {"126", "A call's program did not compile."},
    {"127", "The program was not found."},
    {"128 + N", "Signal N ended the program, or dsec. Running out of memory gives 137."},
});

constexpr auto kVariables = std::to_array<Term>({
    {"DSEC_URL", "The server; http://127.0.0.1:7437 by default. Several gateways go with commas."},
    {"DSEC_API_KEY",
     "The key that client commands send. Without it and DSEC_URL, root uses the files admin.key "
     "and url in /var/lib/dsec."},
    {"DSEC_CA_FILE", "For https: the certificates to trust in place of the system's."},
    {"http_proxy, https_proxy, no_proxy",
     "As in curl, except that a loopback address never goes through a proxy."},
    {"TMPDIR", "Where image pull keeps what it downloads."},
    {"AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY", "A server's credentials for a store in S3."},
    {"AWS_SESSION_TOKEN, AWS_REGION, AWS_CA_BUNDLE", "The same, where the store needs them."},
});

constexpr auto kFiles = std::to_array<Term>({
    {"/var/lib/dsec", "The server's data folder, unless --data-dir or --config names another."},
    {"/var/lib/dsec/admin.key", "The first API key."},
    {"/var/lib/dsec/url", "Where the running server listens."},
    {"/var/lib/dsec/store", "The images' layers, unless --store names another place."},
});

// Roff would turn several of these into look-alikes that a shell does not take.
std::string Roff(std::string_view line) {
  std::string text = line.starts_with('.') ? "\\&" : "";
  for (const char c : line) {
    switch (c) {
      case '\\':
        text += "\\e";
        break;
      case '-':
        text += "\\-";
        break;
      case '\'':
        text += "\\(aq";
        break;
      case '"':
        text += "\\(dq";
        break;
      case '`':
        text += "\\(ga";
        break;
      case '~':
        text += "\\(ti";
        break;
      case '^':
        text += "\\(ha";
        break;
      default:
        text += c;
    }
  }
  return text;
}

std::string Bold(std::string_view text) { return "\\fB" + Roff(text) + "\\fR"; }
std::string Italic(std::string_view text) { return "\\fI" + Roff(text) + "\\fR"; }

// A help text, in which indented lines are examples.
std::string Paragraphs(std::string_view help) {
  std::string text;
  bool in_example = false;
  for (const std::string_view line : Split(help, '\n')) {
    if (line.starts_with("  ") != in_example) text += in_example ? ".EE\n.RE\n" : ".RS 4\n.EX\n";
    in_example = line.starts_with("  ");
    text += (line.empty() ? ".PP" : Roff(line.substr(in_example ? 2 : 0))) + "\n";
  }
  return in_example ? text + ".EE\n.RE\n" : text;
}

std::string Terms(std::span<const Term> terms) {
  std::string text;
  for (const Term& term : terms)
    text += ".TP\n" + Bold(term.name) + "\n" + Roff(term.meaning) + "\n";
  return text;
}

std::string Synopsis(const Subcommand& command, const std::string& path) {
  std::string options;
  std::string arguments;
  for (const Option& option : command.options) {
    if (!IsPositional(option)) {
      options = " [" + Italic("OPTION") + "...]";
    } else if (std::holds_alternative<std::string*>(option.target)) {
      arguments += " " + Italic(option.names);
    } else {
      arguments += " [" + Italic(option.names) + (Repeats(option) ? "...]" : "]");
    }
  }
  if (command.program != nullptr) arguments += " [" + Bold("--") + " " + Italic("COMMAND") + "...]";
  return Bold(path) + options + arguments + "\n";
}

std::string DescribeOption(const Option& option) {
  std::string names;
  for (const std::string_view name : Split(option.names, ',')) {
    names += (names.empty() ? "" : ", ") + (IsPositional(option) ? Italic(name) : Bold(name));
  }
  if (!option.value_name.empty()) names += " " + Italic(option.value_name);
  const bool repeats = Repeats(option) && !IsPositional(option);
  return ".TP\n" + names + "\n" + Roff(option.help) + (repeats ? " (repeatable)\n" : "\n");
}

std::string DescribeCommands(const Subcommand& parent, const std::string& parents_path) {
  std::string text;
  for (const Subcommand& command : parent.children) {
    const std::string path = parents_path + " " + command.name;
    if (command.run) {
      text += ".SS \"" + Roff(path) + "\"\n" + Synopsis(command, path);
      text += ".PP\n" + Roff(command.summary) + ".\n";
      for (const Option& option : command.options) text += DescribeOption(option);
      if (!command.details.empty()) text += ".PP\n" + Paragraphs(command.details);
    }
    text += DescribeCommands(command, path);
  }
  return text;
}

}  // namespace

std::string ManualPage(const Subcommand& root) {
  std::string page = fmt::format(".TH DSEC 1 \"\" \"dsec {}\" \"User Commands\"\n", Version());
  // An option that is hyphenated across lines cannot be searched for.
  page += ".nh\n.ad l\n";
  const auto section = [&](std::string_view name, const std::string& text) {
    page += fmt::format(".SH \"{}\"\n{}", name, text);
  };
  std::string summary = root.summary.substr(0, root.summary.rfind('.'));
  summary.replace(0, 1, Lowercase(summary.substr(0, 1)));
  section("NAME", root.name + " \\- " + Roff(summary) + "\n");
  section("SYNOPSIS", fmt::format("{} {} [{}...] [{}...]\n", Bold(root.name), Italic("SUBCOMMAND"),
                                  Italic("OPTION"), Italic("ARGUMENT")));
  section("DESCRIPTION", Paragraphs(kDescription));
  section("OPTIONS", Terms(kGeneralOptions));
  section("COMMANDS", DescribeCommands(root, root.name));
  section("EXIT STATUS",
          "run, exec, shell and call exit with their program's status, which may be any of these "
          "too.\n" +
              Terms(kStatuses));
  section("ENVIRONMENT", Terms(kVariables));
  section("FILES", Terms(kFiles));
  section("EXAMPLES", "Start a server, give it an image, and run a command in a sandbox:\n.PP\n" +
                          Paragraphs(root.details.substr(root.details.find("\n  ") + 1)));
  section("SEE ALSO", ".BR cgroups (7),\n.BR namespaces (7)\n");
  return page;
}

}  // namespace dsec::cli
