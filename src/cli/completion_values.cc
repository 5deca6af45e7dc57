#include "cli/completion_values.h"

#include <fmt/core.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/fd.h"
#include "base/text.h"
#include "cli/client/client.h"
#include "model/settings.h"

namespace dsec::cli {
namespace {

constexpr time_t kPatienceSeconds = 2;

enum class Source : uint8_t {
  kNothing,
  kFixed,
  kLanguage,
  kFile,
  kFolder,
  kSandbox,
  kKeptSandbox,  // Also one that has ended.
  kPausedSandbox,
  kSandboxOrImage,
  kCopyEnd,
  kImage,
  kJob,
  kProject,
  kKey,
  kNode,
};

struct Rule {
  std::string_view command;  // It also covers its subcommands. Empty for all.
  std::string_view option;   // A long name, a positional argument's, or a value's.
  Source source;
  std::string_view fixed = {};
};

// The first that fits counts.
constexpr auto kRules = std::to_array<Rule>({
    {"call", "--backend", Source::kFixed, "fncall container microvm vm"},
    {"", "--backend", Source::kFixed, "container microvm vm"},
    {"", "--qos", Source::kFixed, "best_effort latency"},
    {"", "--log-level", Source::kFixed, "debug info warning error"},
    {"", "--role", Source::kFixed, "viewer user admin"},
    {"", "--arch", Source::kFixed, "amd64 arm64"},
    {"call", "--language", Source::kLanguage},
    {"verify", "--mode", Source::kFixed, "paths files black_box"},
    {"eval", "--agent", Source::kFixed, "solution idle"},
    {"top", "--sort", Source::kFixed, "cpu memory"},
    {"completion", "SHELL", Source::kFixed, "bash zsh fish"},

    {"inspect", "ID", Source::kKeptSandbox},
    {"journal", "ID", Source::kKeptSandbox},
    {"events", "ID", Source::kKeptSandbox},
    {"resume", "ID", Source::kPausedSandbox},
    {"", "ID", Source::kSandbox},
    {"", "ID_OR_IMAGE", Source::kSandboxOrImage},
    {"cp", "SOURCE", Source::kCopyEnd},
    {"cp", "DESTINATION", Source::kCopyEnd},
    {"", "IMAGE", Source::kImage},
    {"image inspect", "NAME", Source::kImage},
    {"image rm", "NAME", Source::kImage},
    {"image prefetch", "NAME", Source::kImage},
    {"", "--job", Source::kJob},
    {"job", "NAME", Source::kJob},
    {"", "--project", Source::kProject},
    {"project create", "NAME", Source::kNothing},
    {"project", "NAME", Source::kProject},
    {"key revoke", "NAME", Source::kKey},
    {"nodes", "NAME", Source::kNode},

    // These are paths in a sandbox.
    {"", "--cwd", Source::kNothing},
    {"", "--at", Source::kNothing},
    {"", "--fetch", Source::kNothing},
    {"", "--take", Source::kNothing},
    {"", "--protect", Source::kNothing},
    {"", "FILE", Source::kFile},
    {"", "PATH", Source::kFile},
    {"", "[PATH=]FILE", Source::kFile},
    {"", "FOLDER", Source::kFolder},
    {"", "DIR", Source::kFolder},
    {"", "--store", Source::kFolder},
});

Rule RuleFor(const ValuePlace& place) {
  const std::string_view name = Split(place.option.names, ',').back();
  for (const Rule& rule : kRules) {
    const bool covers = rule.command.empty() || place.command == rule.command ||
                        place.command.starts_with(std::string(rule.command) + " ");
    if (covers && (rule.option == name || rule.option == place.option.value_name)) return rule;
  }
  return {.source = Source::kNothing};
}

// One deadline for all requests of a completion, however many gateways are tried.
class Lister {
 public:
  Lister() : timer_(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) {
    const itimerspec patience{.it_value = {.tv_sec = kPatienceSeconds}};
    timerfd_settime(timer_.Get(), 0, &patience, nullptr);
  }

  // Null after any failure.
  Json Ask(const std::string& path) const {
    Result<Servers> servers = Servers::FromEnvironment();
    if (!servers || !timer_) return {};
    Client client(std::move(*servers), {.patience = 0, .cancel_fd = timer_.Get()});
    return client.Call("GET", path).value_or(Json());
  }

  boost::json::array operator()(const std::string& kind, const std::string& query = "") const {
    return ListOf(Ask("/v1/" + kind + query), kind);
  }

 private:
  Fd timer_;
};

void AddSandboxes(Choices& choices, const Lister& list, Source source) {
  // A busy hour leaves more ended sandboxes than a server should list for one key press.
  std::string query = "?order=newest&limit=10000";
  if (source == Source::kKeptSandbox) query += "&all=true";
  if (source == Source::kPausedSandbox) query += "&state=paused";
  for (const Json& box : list("sandboxes", query)) {
    const std::string state = TextOf(box, "state");
    const std::string job = TextOf(box, "job");
    choices.candidates.push_back(
        {TextOf(box, "id") + (source == Source::kCopyEnd ? ":" : ""),
         fmt::format("{} {}{}", state, TextOf(box, "image"), job.empty() ? "" : " in " + job)});
  }
}

// An image's default tag is left out, unless a tag is being typed.
void AddImages(Choices& choices, const Lister& list, std::string_view typed) {
  constexpr std::string_view kDefaultTag = ":latest";
  for (const Json& image : list("images")) {
    std::string name = TextOf(image, "name");
    if (name.ends_with(kDefaultTag) && typed.size() + kDefaultTag.size() <= name.size()) {
      name.resize(name.size() - kDefaultTag.size());
    }
    choices.candidates.push_back({std::move(name)});
  }
}

void AddNames(Choices& choices, const boost::json::array& listing) {
  for (const Json& item : listing) {
    choices.candidates.push_back({TextOf(item, "name"), TextOf(item, "state")});
  }
}

// A listing of keys has those of the projects beneath too.
void AddKeys(Choices& choices, const Lister& list, const std::string& project) {
  const std::string own = project.empty() ? TextOf(list.Ask("/v1/me"), "project") : project;
  for (const Json& key : list("keys", "?project=" + UrlEscape(own))) {
    if (TextOf(key, "project") != own) continue;
    choices.candidates.push_back({TextOf(key, "name"), TextOf(key, "role")});
  }
}

bool MayBeLocal(const std::string& typed) {
  if (typed.empty() || typed.find_first_of("/~$") != std::string::npos) return true;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(".", error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry->path().filename().string().starts_with(typed)) return true;
  }
  return false;
}

}  // namespace

Choices ValuesAt(const ValuePlace& place) {
  const Rule rule = RuleFor(place);
  const Lister list;
  Choices choices;
  switch (rule.source) {
    case Source::kNothing:
      break;
    case Source::kFixed:
      for (const auto word : Split(rule.fixed, ' '))
        choices.candidates.push_back({std::string(word)});
      break;
    case Source::kLanguage:
      for (const auto& [name, language] : DefaultLanguages()) choices.candidates.push_back({name});
      break;
    case Source::kFile:
      return {Choices::Kind::kFiles};
    case Source::kFolder:
      return {Choices::Kind::kFolders};
    case Source::kCopyEnd:
      // Listing a sandbox's files would resume it.
      if (place.typed.find('/') > place.typed.find(':')) break;
      if (MayBeLocal(place.typed)) return {Choices::Kind::kFiles};
      choices.kind = Choices::Kind::kBeginnings;
      [[fallthrough]];
    case Source::kSandbox:
    case Source::kKeptSandbox:
    case Source::kPausedSandbox:
      AddSandboxes(choices, list, rule.source);
      break;
    case Source::kSandboxOrImage:
      AddSandboxes(choices, list, rule.source);
      [[fallthrough]];
    case Source::kImage:
      AddImages(choices, list, place.typed);
      break;
    case Source::kJob:
      AddNames(choices, list("jobs"));
      break;
    case Source::kProject:
      AddNames(choices, list("projects"));
      break;
    case Source::kKey:
      AddKeys(choices, list, place.project);
      break;
    case Source::kNode:
      AddNames(choices, list("nodes"));
      break;
  }
  return choices;
}

}  // namespace dsec::cli
