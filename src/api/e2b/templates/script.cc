#include "api/e2b/templates/script.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/json_writer.h"
#include "base/sha256.h"
#include "base/text.h"

namespace dsec::e2b::templates {
namespace {

// No line of a Dockerfile can hold one, so it comes as an argument.
constexpr const char* kNewline = "DSEC_NEWLINE";

constexpr const char* kRunInBash =
    R"(command -v bash >/dev/null && exec bash -c "$0"; exec /bin/sh -c "$0")";

// By hand, since every distribution has other tools for it, and small images have none.
constexpr std::string_view kAddUser = R"sh(set -e
name=${name%%:*}
case $name in *[!0-9]*) ;; *) exit 0 ;; esac
mkdir -p /etc
for table in passwd group; do [ -e /etc/$table ] || : >/etc/$table; done
taken=:
for table in passwd group; do
  while IFS=: read -r known _ id _ || [ -n "$known" ]; do
    if [ "$known" = "$name" ]; then
      [ $table = group ] || exit 0
      gid=$id
    fi
    taken=$taken$id:
  done </etc/$table
done
mkdir -p /etc/sudoers.d /home
uid=1000
while [ "${taken#*:$uid:}" != "$taken" ]; do uid=$((uid + 1)); done
append() { [ -z "$(tail -c 1 "$1")" ] || echo >>"$1"; echo "$2" >>"$1"; }
[ -n "$gid" ] || append /etc/group "$name:x:$uid:"
append /etc/passwd "$name:x:$uid:${gid:=$uid}::/home/$name:$(command -v bash || echo /bin/sh)"
[ ! -f /etc/shadow ] || append /etc/shadow "$name:*:::::::"
[ -e "/home/$name" ] || cp -R /etc/skel "/home/$name" 2>/dev/null || mkdir "/home/$name"
chown -R "$uid:$gid" "/home/$name"
echo "$name ALL=(ALL:ALL) NOPASSWD: ALL" >"/etc/sudoers.d/e2b-$uid"
chmod 440 "/etc/sudoers.d/e2b-$uid")sh";

bool StartsVariable(std::string_view text) {
  return text.size() > 1 && text[0] == '$' &&
         (std::isalpha(static_cast<unsigned char>(text[1])) != 0 || text[1] == '_' ||
          text[1] == '{');
}

// One word of a Dockerfile. With `variables`, $NAME and ${NAME} are expanded, and \$ is a dollar.
std::string Word(std::string_view text, bool variables) {
  std::string word = "\"";
  for (; !text.empty(); text.remove_prefix(1)) {
    const bool escaped = variables && text.starts_with("\\$");
    if (escaped) text.remove_prefix(1);
    const char c = text[0];
    if (c == '\n') {
      word += fmt::format("${{{}}}", kNewline);
      continue;
    }
    const bool expands = variables && !escaped && StartsVariable(text);
    if (c == '"' || c == '\\' || (c == '$' && !expands)) word += '\\';
    word += c;
  }
  return word + '"';
}

std::string ArrayOf(const std::vector<std::string>& words) {
  std::string text;
  AppendJson(text, words);
  return text;
}

// What passes can stand between a shell's double quotes, where it only names variables.
Result<> CheckUser(std::string_view user) {
  const auto fits = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_.-:${}").find(c) != std::string_view::npos;
  };
  if (std::ranges::all_of(user, fits)) return {};
  return Fail(Code::kInvalidArgument, fmt::format("'{:.64}' is not a user's name", user));
}

class Writer {
 public:
  Writer(const std::string& image, const std::string& user) : user_(Word(user, false)) {
    Line("FROM " + image);
  }

  Result<> Add(const Step& step) {
    ++step_;
    const std::vector<std::string>& args = step.args;
    // Every later RUN has the argument in its key.
    if (step.force && !std::exchange(forced_, true)) Line("ARG DSEC_UNCACHED=" + RandomHex(8));
    if (step.type == "RUN") return Run(args[0], args[1]);
    if (step.type == "USER") return SetUser(args[0]);
    const auto breaks = [](const auto& arg) { return arg.find('\n') != std::string::npos; };
    if (std::ranges::any_of(args, breaks) && script_.args.emplace(kNewline, "\n").second) {
      Line(fmt::format("ARG {}", kNewline));
    }
    if (step.type == "COPY") return Copy(step);
    if (step.type == "WORKDIR") {
      Line("WORKDIR " + Word(args[0], true));
      return {};
    }
    std::string line = "ENV";
    for (size_t i = 0; i < args.size(); i += 2) {
      line += fmt::format(" {}={}", Word(args[i], false), Word(args[i + 1], true));
    }
    Line(line);
    return {};
  }

  Script Finish() { return std::move(script_); }

 private:
  void Line(const std::string& line) {
    script_.dockerfile.append(line).append("\n");
    script_.steps.push_back(step_);
  }

  void RunAs(const std::string& user, const std::vector<std::string>& argv) {
    if (!user.empty()) Line("USER " + Word(user, true));
    Line("RUN " + ArrayOf(argv));
    if (!user.empty()) Line("USER " + user_);
  }

  void AddUser(const std::string& user) {
    if (std::ranges::count(known_users_, user) != 0) return;
    known_users_.push_back(user);
    RunAs("0", {"/bin/sh", "-c", fmt::format("name=\"{}\" gid=\n{}", user, kAddUser)});
  }

  // Every template of E2B's own has "user", so recipes name it without a USER.
  Result<> Mention(const std::string& user) {
    DSEC_TRY(CheckUser(user));
    if (user == "user" || user.starts_with("user:")) AddUser("user");
    return {};
  }

  Result<> SetUser(const std::string& user) {
    DSEC_TRY(CheckUser(user));
    AddUser(user);
    user_ = Word(user, true);
    Line("USER " + user_);
    return {};
  }

  Result<> Run(const std::string& command, const std::string& user) {
    DSEC_TRY(Mention(user));
    RunAs(user, {"/bin/sh", "-c", kRunInBash, command});
    return {};
  }

  Result<> Copy(const Step& step) {
    std::string source = step.args[0];
    std::string destination = step.args[1];
    const std::string& owner = step.args[2];
    const std::string& mode = step.args[3];
    DSEC_TRY(Mention(owner));
    if (mode.find_first_not_of("01234567") != std::string::npos) {
      return Fail(Code::kInvalidArgument, fmt::format("'{:.64}' is not an octal mode", mode));
    }
    // A Dockerfile lacks these patterns, but the client has sent only what they match.
    if (source.find("**") != std::string::npos || source.find('{') != std::string::npos) {
      source.resize(source.rfind('/', source.find_first_of("*?[{")) + 1);
      destination += '/';
    }
    source = FolderOfUpload(step.files) + "/" + source;
    Line(fmt::format("COPY --chown={} --chmod={} {}", owner.empty() ? user_ : Word(owner, true),
                     Word(mode, false), ArrayOf({Word(source, false), Word(destination, true)})));
    return {};
  }

  Script script_;
  size_t step_ = 0;
  std::string user_;  // As a word.
  std::vector<std::string> known_users_ = {"root"};
  bool forced_ = false;
};

std::optional<int64_t> NumberBetween(std::string_view text, std::string_view before,
                                     std::string_view after) {
  if (!text.starts_with(before)) return std::nullopt;
  text.remove_prefix(before.size());
  if (!text.ends_with(after)) return std::nullopt;
  return ParseInt(text.substr(0, text.size() - after.size()));
}

}  // namespace

std::string FolderOfUpload(const std::string& hash) { return Sha256Hex(hash).substr(0, 16); }

Result<Script> WriteScript(const std::vector<Step>& steps, const std::string& image,
                           const std::string& user) {
  Writer writer(image, user);
  for (size_t i = 0; i < steps.size(); ++i) {
    const Result<> added = writer.Add(steps[i]);
    if (!added) return Fail(fmt::format("step {}", i + 1), added.error());
  }
  return writer.Finish();
}

std::string ReadyCommandFor(const std::string& asked) {
  // The clients make this up for a Dockerfile's CMD. E2B waits for it once, in the build.
  if (asked == "sleep 20") return "";
  // These are wait_for_port, new and old. E2B adds `ss` to images, and most lack it.
  auto port = NumberBetween(asked, R"([ -n "$(ss -Htuln sport = :)", R"x()" ])x");
  if (!port) port = NumberBetween(asked, "ss -tuln | grep :", "");
  if (!port) return asked;
  return fmt::format(
      "grep -qsE ':{:04X} 0+:0000 0[A7] ' /proc/net/tcp /proc/net/tcp6 /proc/net/udp "
      "/proc/net/udp6",
      *port);
}

}  // namespace dsec::e2b::templates
