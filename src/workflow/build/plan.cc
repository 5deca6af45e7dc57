#include "workflow/build/plan.h"

#include <fmt/core.h>
#include <sys/utsname.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "workflow/build/expand.h"

namespace dsec::build {
namespace {

Failure BadPlan(std::string message) { return Fail(Code::kInvalidArgument, std::move(message)); }

std::string ArchitectureNamed(std::string_view name) {
  if (name == "x86_64" || name == "x86-64") return "amd64";
  return std::string(name == "aarch64" ? "arm64" : name);
}

std::string HostArchitecture() {
  utsname host{};
  uname(&host);
  return ArchitectureNamed(host.machine);
}

StringMap PlatformArgs() {
  StringMap args;
  for (const std::string side : {"BUILD", "TARGET"}) {
    args[side + "PLATFORM"] = "linux/" + HostArchitecture();
    args[side + "OS"] = "linux";
    args[side + "ARCH"] = HostArchitecture();
    args[side + "VARIANT"] = "";
  }
  return args;
}

Result<> RequireHostPlatform(const std::string& platform) {
  const std::string lower = Lowercase(platform);
  auto parts = Split(lower, '/');
  if (parts[0] == "linux") parts.erase(parts.begin());
  if (lower.empty() || parts.empty() || ArchitectureNamed(parts[0]) == HostArchitecture())
    return {};
  return Fail(Code::kUnsupported, fmt::format("the platform {:.64} is not this machine's, linux/{}",
                                              platform, HostArchitecture()));
}

std::optional<size_t> FindStage(const std::vector<Stage>& stages, std::string_view name) {
  const auto found = std::ranges::find(stages, Lowercase(name), &Stage::name);
  if (name.empty() || found == stages.end()) return std::nullopt;
  return found - stages.begin();
}

class Planner {
 public:
  Planner(char escape, const BuildSpec& spec)
      : spec_(spec),
        plan_{.escape = escape, .global_args = PlatformArgs()},
        expander_(escape, [this](const std::string& name) {
          const auto found = plan_.global_args.find(name);
          return found == plan_.global_args.end() ? nullptr : &found->second;
        }) {
    for (auto& [name, value] : plan_.global_args) {
      if (spec.args.contains(name)) value = spec.args.at(name);
    }
  }

  Result<Plan> Make(std::vector<Instruction> instructions) {
    StringMap unused = spec_.args;
    for (Instruction& instruction : instructions) {
      const int line = instruction.line;
      if (instruction.keyword == "ARG") {
        for (const std::string& word : SplitWords(instruction.arguments, plan_.escape)) {
          unused.erase(word.substr(0, word.find('=')));
        }
      }
      if (auto added = Add(std::move(instruction)); !added) return AtLine(line, added.error());
    }
    for (const auto& [name, value] : unused) plan_.unused_args.push_back(name);
    if (plan_.stages.empty()) return BadPlan("the Dockerfile has no FROM");
    const auto target =
        spec_.target.empty() ? plan_.stages.size() - 1 : FindStage(plan_.stages, spec_.target);
    if (!target)
      return BadPlan(fmt::format("the Dockerfile has no stage \"{:.64}\"", spec_.target));
    plan_.stages[*target].needed = true;
    for (size_t stage = *target + 1; stage-- > 0;) {
      if (plan_.stages[stage].needed) DSEC_TRY(FollowNeeds(stage));
    }
    plan_.stages.resize(*target + 1);
    std::ranges::sort(plan_.images, {}, &OutsideImage::line);
    return std::move(plan_);
  }

 private:
  Result<> Add(Instruction instruction) {
    constexpr size_t kMaxStages = 1000;
    if (instruction.keyword == "FROM") {
      if (plan_.stages.size() == kMaxStages) {
        return Fail(Code::kLimitExceeded, "a Dockerfile has at most 1000 stages");
      }
      const auto words = SplitWords(instruction.arguments, plan_.escape);
      if (words.size() != 1 && (words.size() != 3 || Lowercase(words[1]) != "as")) {
        return BadPlan("FROM takes an image, and then at most AS and a name");
      }
      const std::string name = words.size() == 3 ? Lowercase(words[2]) : "";
      if (ParseInt(name) || FindStage(plan_.stages, name)) {
        return BadPlan(fmt::format("the stage name \"{:.64}\" is a number, or is taken", name));
      }
      plan_.stages.push_back({.name = name, .from = std::move(instruction)});
    } else if (!plan_.stages.empty()) {
      plan_.stages.back().instructions.push_back(std::move(instruction));
    } else if (instruction.keyword == "ARG") {
      return DeclareArgs(instruction, plan_.escape, expander_, spec_.args, {}, plan_.global_args);
    } else {
      return BadPlan(instruction.keyword + " comes before the first FROM, where only ARG may");
    }
    return {};
  }

  Result<Origin> BaseOfStage(size_t index) {
    const Instruction& from = plan_.stages[index].from;
    for (const Flag& flag : from.flags) {
      if (flag.name != "platform" || !flag.value) return UnsupportedFlag(from, flag);
      DSEC_LET(const std::string platform, expander_.Word(*flag.value));
      DSEC_TRY(RequireHostPlatform(platform));
    }
    DSEC_LET(const std::string name, expander_.Word(SplitWords(from.arguments, plan_.escape)[0]));
    if (name.empty()) {
      return BadPlan("the image's name is empty; FROM sees only the ARGs above the first FROM");
    }
    if (const auto stage = FindStage(plan_.stages, name); stage && *stage < index) {
      return Origin{.stage = stage};
    }
    return Origin{.image = name == "scratch" ? "" : name};
  }

  Result<> FollowNeeds(size_t index) {
    Stage& stage = plan_.stages[index];
    DSEC_LET(stage.base, Need(BaseOfStage(index), stage.from.line));
    for (const Instruction& instruction : stage.instructions) {
      for (const Flag& flag : instruction.flags) {
        if (instruction.keyword != "COPY" || flag.name != "from") continue;
        DSEC_TRY(Need(plan_.OriginOf(flag.value.value_or(""), index), instruction.line));
      }
    }
    return {};
  }

  Result<Origin> Need(Result<Origin> origin, int line) {
    if (!origin) return AtLine(line, origin.error());
    if (origin->stage) plan_.stages[*origin->stage].needed = true;
    if (!origin->image.empty() && needed_images_.insert(origin->image).second) {
      plan_.images.push_back({origin->image, line});
    }
    return origin;
  }

  const BuildSpec& spec_;
  Plan plan_;
  std::set<std::string> needed_images_;
  Expander expander_;
};

}  // namespace

Result<Origin> Plan::OriginOf(const std::string& name, size_t stage) const {
  std::string bare = name;
  std::erase_if(bare, [](char c) { return c == '"' || c == '\''; });
  if (bare.empty()) return BadPlan("--from needs a stage or an image");
  if (bare.find('$') != std::string::npos) {
    return Fail(Code::kUnsupported, "--from takes no variable; name a stage with FROM $IMAGE AS x");
  }
  std::optional<size_t> found = FindStage(stages, bare);
  if (const auto index = ParseInt(bare)) found = *index;
  if (!found) return Origin{.image = bare == "scratch" ? "" : bare};
  if (*found >= stage) return BadPlan(fmt::format("--from={:.64} is not an earlier stage", bare));
  return Origin{.stage = found};
}

Result<Plan> MakePlan(std::string_view dockerfile, const BuildSpec& spec) {
  DSEC_LET(Dockerfile file, ParseDockerfile(dockerfile));
  return Planner(file.escape, spec).Make(std::move(file.instructions));
}

Result<std::vector<std::string>> OutsideImages(std::string_view dockerfile, const BuildSpec& spec) {
  DSEC_LET(const Plan plan, MakePlan(dockerfile, spec));
  std::vector<std::string> references;
  references.reserve(plan.images.size());
  for (const OutsideImage& image : plan.images) references.push_back(image.reference);
  return references;
}

std::string LocalNameOf(std::string_view reference) {
  const size_t at = reference.find('@');
  if (at == std::string_view::npos) return std::string(reference);
  const std::string_view tagged = reference.substr(0, at);
  std::string tag(reference.substr(at + 1));
  std::ranges::replace(tag, ':', '-');
  return fmt::format("{}:{}", tagged.substr(0, tagged.find(':', tagged.rfind('/') + 1)), tag);
}

Result<> DeclareArgs(const Instruction& arg, char escape, Expander& expander,
                     const StringMap& given, const StringMap& inherited, StringMap& args) {
  if (!arg.flags.empty()) return UnsupportedFlag(arg, arg.flags[0]);
  for (const std::string& word : SplitWords(arg.arguments, escape)) {
    const size_t equals = word.find('=');
    const std::string name = word.substr(0, equals);
    if (name.empty()) return BadPlan("ARG takes NAME or NAME=value, with no space around \"=\"");
    if (given.contains(name)) {
      args[name] = given.at(name);
    } else if (equals != std::string::npos) {
      DSEC_LET(args[name], expander.Word(word.substr(equals + 1)));
    } else if (inherited.contains(name)) {
      args[name] = inherited.at(name);
    }
  }
  return {};
}

Failure UnsupportedFlag(const Instruction& instruction, const Flag& flag) {
  return Fail(Code::kUnsupported,
              fmt::format("{} --{:.64}{}{:.200} is not supported", instruction.keyword, flag.name,
                          flag.value ? "=" : "", flag.value.value_or("")));
}

}  // namespace dsec::build
