// A build's Dockerfile, .dockerignore and context.

#include <filesystem>

#include "archives.h"
#include "base/json_text.h"
#include "base/loop.h"
#include "image/record.h"
#include "target.h"
#include "workflow/build/copy.h"
#include "workflow/build/dockerfile.h"
#include "workflow/build/expand.h"
#include "workflow/build/ignore.h"
#include "workflow/build/paths.h"
#include "workflow/build/plan.h"
#include "workflow/build/tar.h"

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

// Empty if it is refused.
std::vector<build::StageSteps> StagesOf(std::string_view dockerfile) {
  const Result<build::Plan> plan = build::MakePlan(dockerfile, {});
  if (!Accepted(plan)) return {};
  std::map<std::string, ImageInfo> images;
  for (const build::OutsideImage& image : plan->images) images[image.reference].cmd = {"sh"};
  auto stages = build::MakeSteps(*plan, {}, images, 8);
  return Accepted(stages) ? std::move(*stages) : std::vector<build::StageSteps>();
}

void CheckSteps(std::string_view input) {
  for (const auto& [steps, settings] : StagesOf(input)) {
    Require(image::DecodeRecord("", image::EncodeRecord(settings)).has_value(),
            "the image's record can be read back");
    Require(settings.context.cwd.empty() || settings.context.cwd.starts_with('/'),
            "the working directory is absolute");
    for (const build::Step& step : steps) {
      if (const auto* run = std::get_if<build::RunStep>(&step.action)) {
        Require(run->argv.empty() != run->script.empty(), "a RUN has one thing to run");
      } else if (const auto* copy = std::get_if<build::CopyStep>(&step.action)) {
        Require(build::CleanPath(copy->destination) == copy->destination, "a destination is clean");
        const mode_t mode = build::ChangeMode(copy->chmod, S_IFDIR | 0750).value_or(0);
        Require((mode & ~ALLPERMS) == S_IFDIR, "--chmod changes only permissions");
      }
    }
  }
}

// Each entry of `tree` lies in a directory: its own, or else one of `beneath`.
void RequireDirectories(const build::Tree& tree, const build::Tree& beneath) {
  for (const auto& [path, entry] : tree) {
    Require(!path.empty() && build::CleanPath(path) == path, "a path is clean");
    const std::string parent(build::DirectoryOf(path));
    const build::Tree& holder = tree.contains(parent) ? tree : beneath;
    Require(parent.empty() || (holder.contains(parent) && S_ISDIR(holder.at(parent).mode)),
            "no path runs through a link or a file");
  }
}

void RequireTarComesBack(const build::Tree& layer, build::Spool& spool) {
  build::TarWriter writer(layer);
  const Result<std::string> tar = writer.Next();
  if (!Accepted(tar) || !writer.Next().value_or("more").empty()) return;
  const Fd file = FileWith(*tar);
  const auto read = build::ReadTar({file.Get(), 0, std::ssize(*tar)}, spool);
  if (!read && read.error().code == Code::kLimitExceeded) return;
  Require(read.has_value(), read ? "" : "a layer's tar is sound: " + read.error().message);
  const build::Tree again = read->value_or(build::Tree());
  for (const auto& [path, entry] : layer) {
    Require(again.contains(path), "each entry is in a layer's tar");
    build::Content before = entry.content;
    build::Content after = again.at(path).content;
    Require(build::TakeBytes(before).value() == build::TakeBytes(after).value(),
            "with its content");
  }
}

// A COPY or an ADD on a line, and then a tar that is both its context and its image.
void CheckContext(std::string_view input) {
  static Workers workers(1);
  Settings settings{.image = {.max_size_mb = 1, .max_entries = 2000}};
  settings.server.data_dir = std::filesystem::temp_directory_path();
  build::Spool spool(settings, workers);
  const auto stages = StagesOf("FROM scratch\n" + std::string(TakeLine(input)));
  const Fd file = FileWith(WithChecksums(std::string(input)));
  const auto tree = build::ReadTar({file.Get(), 0, std::ssize(input)}, spool);
  if (!Accepted(tree) || stages.empty()) return;
  build::View files{.tree = tree->value_or(build::Tree())};
  RequireDirectories(files.tree, {});

  const auto* copy = std::get_if<build::CopyStep>(&stages.back().steps.back().action);
  if (copy == nullptr) return;
  auto sources = build::SelectSources(*copy, files, spool);
  if (!Accepted(sources) || (copy->unpack && !Accepted(build::UnpackSources(*sources, spool))))
    return;
  const Result<build::Tree> layer = build::CopyLayer(*copy, *sources, files);
  if (!Accepted(layer)) return;
  RequireDirectories(*layer, files.tree);
  RequireTarComesBack(*layer, spool);
}

std::vector<std::string> ContextSeeds() {
  const std::string links = TarEntry("d/e/f", '0', "text") + TarEntry("l", '2', "", "/d/../d/e") +
                            TarEntry("l/h", '1', "", "d/e/f");
  const std::string inner =
      Gzipped(WithChecksums(TarEntry("e/x", '0', "new") + TarEntry("e/y", '1', "", "e/x")));
  return {"COPY --chmod=u+x,go=rX d l/new/\n" + links,
          "COPY --parents --exclude=**/h d/./**/? l /to/\n" + links,
          "COPY --chown=u:u etc/* l\n" + TarEntry("etc/passwd", '0', "u:x:1:2::/:\n") +
              TarEntry("etc/group", '2', "", "passwd"),
          "ADD a.tgz /\n" + TarEntry("a.tgz", '0', inner) + TarEntry("e", '2', "", "made")};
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
      {"build_steps",
       CheckSteps,
       {"FROM a AS b\nARG A=é\nENV B=${A%?} C=\"c d\"\nWORKDIR ../$A\nUSER u:g\nCMD [\"a\", "
        "\"\\u00e9\"]\nFROM b\nENTRYPOINT e\n",
        "FROM scratch\nSHELL [\"sh\"]\nRUN --network=none a\nRUN <<A\n#!/a\nA\nCOPY --chmod=a+X "
        "--from=c <<B \"s*\" d/\n$A\nB\n"}},
      {"build_context", CheckContext, ContextSeeds()},
  };
}

}  // namespace dsec::fuzz
