#include "cli/eval/tasks.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "base/files.h"
#include "base/json_text.h"
#include "base/sha256.h"
#include "base/text.h"
#include "workflow/build/encoding.h"

namespace dsec::eval {
namespace {

namespace fs = std::filesystem;

Failure BadTask(std::string message) { return Fail(Code::kInvalidArgument, std::move(message)); }

bool IsThere(const fs::path& path) { return access(path.c_str(), F_OK) == 0; }

// One that lacks its task.toml is reported, and not passed over.
bool LooksLikeTask(const fs::path& folder) {
  return std::ranges::any_of(
      std::array{"task.toml", "task.yaml", "instruction.md", "tests/test.sh"},
      [&](const char* name) { return IsThere(folder / name); });
}

Result<> Search(const fs::path& folder, const std::string& name, std::set<fs::path>& seen,
                std::vector<TaskFolder>& found) {
  std::error_code error;
  const fs::path real = fs::canonical(folder, error);
  if (error) return BadTask("open " + folder.string() + ": " + error.message());
  if (!seen.insert(real).second) return {};
  if (LooksLikeTask(folder)) {
    found.push_back({name.empty() ? real.filename().string() : name, folder});
    return {};
  }
  DSEC_LET(Words children, ListDir(AT_FDCWD, folder));
  std::ranges::sort(children);
  for (const std::string& child : children) {
    if (child.starts_with('.') || child == "__MACOSX" || !fs::is_directory(folder / child, error)) {
      continue;
    }
    DSEC_TRY(Search(folder / child, fs::path(name) / child, seen, found));
  }
  return {};
}

Result<> HashTree(const fs::path& path, Sha256& hash) {
  std::error_code error;
  const fs::file_status status = fs::symlink_status(path, error);
  if (fs::is_symlink(status)) hash.Update("link " + fs::read_symlink(path, error).string());
  if (fs::is_regular_file(status)) {
    const bool executable = (status.permissions() & fs::perms::owner_exec) != fs::perms::none;
    hash.Update(fmt::format("file {} {} ", executable, fs::file_size(path, error)));
    DSEC_LET(const Fd file, OpenAt(AT_FDCWD, path, O_RDONLY));
    for (bool more = true; more;) {
      DSEC_LET(const std::string piece, ReadUpTo(file.Get(), 1 << 20));
      hash.Update(piece);
      more = !piece.empty();
    }
  }
  if (!fs::is_directory(status)) return {};
  DSEC_LET(Words children, ListDir(AT_FDCWD, path));
  std::ranges::sort(children);
  hash.Update(fmt::format("folder {} ", children.size()));
  for (const std::string& child : children) {
    hash.Update(child + "/");
    DSEC_TRY(HashTree(path / child, hash));
  }
  return {};
}

Result<std::string> ReadText(const fs::path& path) {
  DSEC_LET(const std::string bytes, ReadFile(AT_FDCWD, path, 16 << 20));
  Result<std::string> text = build::DecodeText(bytes);
  if (!text) return Fail(path.string(), text.error());
  const size_t valid = Utf8Prefix(*text);
  if (valid == text->size()) return text;
  return BadTask(fmt::format("{}:{}: this is not UTF-8; save the file as that", path.string(),
                             std::count(text->begin(), text->begin() + valid, '\n') + 1));
}

// Links reach the sandbox as links. One to a file elsewhere on this machine would dangle there, and
// the agent would get the blame. An absolute one may be meant for the sandbox, unless it is
// `script`.
Result<> CheckLinks(const fs::path& folder, std::string_view script) {
  std::error_code error;
  const fs::path top = fs::canonical(folder, error);
  for (fs::recursive_directory_iterator at(top, error), end; !error && at != end;
       at.increment(error)) {
    std::error_code dangling;
    if (!at->is_symlink(dangling)) continue;
    const fs::path target = fs::read_symlink(at->path(), dangling);
    const fs::path real = fs::canonical(at->path(), dangling);
    const bool inside = IsWithin(real.string(), top.string());
    const bool arrives = target.is_absolute() ? !inside && at->path() != top / script : inside;
    if (dangling || arrives) continue;
    return BadTask(fmt::format("{} is a link to {}, which the sandbox lacks; use a copy (cp -rL)",
                               (folder / at->path().lexically_relative(top)).string(),
                               target.string()));
  }
  return {};
}

// Reads the "#!" line here, since a checkout or an archive may have lost the executable bit.
Result<Words> CommandFor(const fs::path& folder, const std::string& script) {
  const fs::path path = folder / script;
  DSEC_LET(const Fd file, OpenAt(AT_FDCWD, path, O_RDONLY));
  DSEC_LET(const std::string start, ReadUpTo(file.Get(), 4096));
  if (start.empty()) return BadTask(path.string() + " is empty");
  const std::string_view first = Split(start, '\n').front();
  if (first.starts_with("\x7f"
                        "ELF"))
    return Words{"/" + script};
  // A shell would run such a file, fail in odd ways, and the agent would get the blame.
  if (first.find_first_of(std::string_view("\r\0", 2)) != std::string_view::npos ||
      first.starts_with("\xef\xbb\xbf")) {
    return BadTask(path.string() +
                   " has Windows line ends, a byte order mark or UTF-16, which a "
                   "shell cannot run; convert the task's scripts with dos2unix");
  }
  const std::string_view line = first.starts_with("#!") ? Trim(first.substr(2)) : "bash";
  const size_t space = std::min(line.find_first_of(" \t"), line.size());
  Words command = {std::string(line.substr(0, space))};
  if (space < line.size()) command.emplace_back(Trim(line.substr(space)));
  command.push_back("/" + script);
  return command;
}

Result<> CheckSupported(const fs::path& folder, const TaskFile& file) {
  std::set<std::string> lacks(file.lacks.begin(), file.lacks.end());
  for (const char* name :
       {"docker-compose.yaml", "docker-compose.yml", "compose.yaml", "compose.yml"}) {
    if (IsThere(folder / "environment" / name)) lacks.insert("Docker Compose");
  }
  if (file.separate && IsThere(folder / "tests/Dockerfile")) {
    lacks.insert("a verifier with an environment of its own");
  }
  if (lacks.empty()) return {};
  return Fail(Code::kUnsupported, fmt::format("it needs {}", fmt::join(lacks, " and ")));
}

}  // namespace

Result<std::vector<TaskFolder>> FindTasks(const Words& paths) {
  std::vector<TaskFolder> tasks;
  std::map<std::string, std::string> paths_by_name;
  for (const std::string& given : paths) {
    fs::path path = given;
    if (path.filename() == "task.toml") path = ParentOf(given);
    std::set<fs::path> seen;
    std::vector<TaskFolder> found;
    DSEC_TRY(Search(path, "", seen, found));
    if (found.empty()) return BadTask("no folder in " + given + " has a task.toml");
    for (TaskFolder& task : found) {
      const auto [other, fresh] = paths_by_name.try_emplace(task.name, task.path);
      if (!fresh) {
        return BadTask(fmt::format("two tasks are named {}: {} and {}; give a folder above both",
                                   task.name, other->second, task.path));
      }
      tasks.push_back(std::move(task));
    }
  }
  return tasks;
}

Result<std::string> DigestOfTree(const std::string& path) {
  std::error_code error;
  Sha256 hash;
  DSEC_TRY(HashTree(fs::canonical(path, error), hash));
  return Hex(hash.Finish()).substr(0, 16);
}

Result<HarborTask> LoadTask(const TaskFolder& folder, const StringMap& passed) {
  const fs::path top = folder.path;
  if (!IsThere(top / "task.toml") && IsThere(top / "task.yaml")) {
    return Fail(Code::kUnsupported, "it has the task.yaml of Terminal-Bench 1, and no task.toml");
  }
  HarborTask task{.folder = folder};
  DSEC_LET(const std::string text, ReadText(top / "task.toml"));
  DSEC_LET(task.file, ParseTaskFile(text, top / "task.toml", passed));
  DSEC_TRY(CheckSupported(top, task.file));
  DSEC_LET(task.instruction, ReadText(top / "instruction.md"));
  if (Trim(task.instruction).empty()) return BadTask(folder.path + "/instruction.md is empty");
  task.has_dockerfile = IsThere(top / "environment/Dockerfile");
  if (!task.has_dockerfile && task.file.docker_image.empty()) {
    return BadTask(folder.path + " has neither environment/Dockerfile nor a docker_image");
  }
  DSEC_TRY(CheckLinks(top / "tests", "test.sh"));
  if (!task.file.has_command) {
    DSEC_LET(task.file.verify.command, CommandFor(top, "tests/test.sh"));
  }
  const Result<> linked = CheckLinks(top / "solution", "solve.sh");
  task.solution = linked ? CommandFor(top, "solution/solve.sh") : Fail(linked.error());

  DSEC_LET(task.environment_digest, DigestOfTree(top / "environment"));
  DSEC_LET(const std::string tests, DigestOfTree(top / "tests"));
  DSEC_LET(const std::string solution, DigestOfTree(top / "solution"));
  const std::string parts = task.environment_digest + tests + solution + Sha256Hex(text);
  task.digest = Sha256Hex(parts + task.instruction).substr(0, 16);
  return task;
}

}  // namespace dsec::eval
