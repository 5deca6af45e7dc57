#include "workflow/calls/visit.h"

#include <cmath>

#include "backend/fncall/keeper/orders.h"
#include "base/text.h"
#include "workflow/calls/runner/runner.h"

namespace dsec {
std::string_view RunnerProgram();
}

namespace dsec::calls {
namespace {

FileRef InWorkDir(const std::string& path) {
  return {path.starts_with('/') ? path : std::string(fncall::kWorkDir) + '/' + path};
}

// Rather than that something happened to the sandbox.
bool IsAboutThePath(const Error& error) {
  return Describe(error.code).fault == Fault::kCaller && error.code != Code::kSandboxStopped &&
         error.code != Code::kUnsupported;
}

Task<std::string> ReadAtMost(ByteSource& source, const std::string& path, int64_t most) {
  for (std::string bytes; std::ssize(bytes) <= most;) {
    DSEC_CO_LET(const std::string piece, co_await source.Read());
    if (piece.empty()) co_return bytes;
    bytes += piece;
  }
  co_return Fail(Code::kDiskFull, "with " + path + ", the program's files pass call.max_files_mb");
}

}  // namespace

Task<> Visit::Furnish(const StringMap& files, const std::string& work_dir) {
  const FileRef top{std::string(fncall::kWorkDir)};
  DSEC_CO_TRY(co_await sandboxes_.MakeDirectory(box_, top));
  DSEC_CO_TRY(co_await Place(kRunnerProgram, std::string(RunnerProgram()), 0755));
  for (const auto& [path, content] : files) {
    Result<> placed = co_await Place(path, content, 0644);
    if (placed) continue;
    if (IsAboutThePath(placed.error())) placed.error().code = Code::kInvalidArgument;
    co_return Fail("place the call's files", placed.error());
  }
  if (work_dir.empty()) co_return Ok();
  TextSource tar(work_dir);
  co_return co_await sandboxes_.WriteArchive(box_, top, tar);
}

Task<> Visit::Require(const std::string& program, const std::string& path) {
  // That one is the compiler's work, so the code is to blame.
  if (program.starts_with("./")) co_return Ok();
  std::vector<std::string_view> folders = Split(path, ':');
  if (program.find('/') != std::string::npos) folders = {""};
  for (const std::string_view folder : folders) {
    const FileRef file = InWorkDir(folder.empty() ? program : std::string(folder) + '/' + program);
    const Result<FileInfo> found = co_await sandboxes_.Stat(box_, file);
    if (found) co_return Ok();
    if (!IsAboutThePath(found.error())) co_return Fail(found.error());
  }
  co_return Fail(Code::kUnsupported, "there is no program " + program);
}

Task<CallResult> Visit::Run(const fncall::Job& job) {
  constexpr int64_t kLongestNumber = 20;
  if (!job.input.empty()) DSEC_CO_TRY(co_await Place(kInputFile, job.input, 0644));
  const int64_t cpu_microseconds = std::llround(job.cpu_timeout.value_or(0) * 1e6);
  std::vector<std::string> argv = {kRunnerProgram, std::to_string(cpu_microseconds)};
  argv.insert(argv.end(), job.argv.begin(), job.argv.end());
  const Command command{.line = std::move(argv),
                        .context = {.cwd = std::string(fncall::kWorkDir), .env = job.env},
                        .timeout = job.timeout,
                        .max_output = job.max_output};
  CallResult result;
  DSEC_CO_LET(result.command, co_await sandboxes_.Exec(box_, command));
  if (result.command.cpu_time >= job.cpu_timeout.value_or(kForever)) {
    result.command.outcome = Outcome::kTimeout;
    result.command.exit_code.reset();
    result.command.signal.reset();
  }
  const Result<std::string> peak = co_await Take(kPeakFile, kLongestNumber);
  result.peak_memory = std::max<int64_t>(ParseInt(peak.value_or("")).value_or(0), 0);
  co_return result;
}

Task<StringMap> Visit::Fetch(const std::vector<std::string>& paths) {
  StringMap files;
  int64_t left = room_;
  for (const std::string& path : paths) {
    Result<std::string> content = co_await Take(path, left);
    if (!content && IsAboutThePath(content.error())) continue;
    DSEC_CO_LET(files[path], std::move(content));
    left -= std::ssize(files[path]);
  }
  co_return files;
}

Task<std::string> Visit::TakeWorkDir() {
  const FileRef top{std::string(fncall::kWorkDir)};
  DSEC_CO_LET(const auto tar, co_await sandboxes_.ReadArchive(box_, top));
  co_return co_await ReadAtMost(*tar, top.path, room_);
}

Task<> Visit::Place(std::string path, std::string content, int mode) {
  const FileRef file = InWorkDir(path);
  if (path.ends_with('/')) co_return co_await sandboxes_.MakeDirectory(box_, file);
  TextSource source(std::move(content));
  co_return co_await sandboxes_.WriteFile(box_, file, mode, source);
}

Task<std::string> Visit::Take(std::string path, int64_t most) {
  const FileRef file = InWorkDir(path);
  DSEC_CO_LET(const auto source, co_await sandboxes_.ReadFile(box_, file));
  co_return co_await ReadAtMost(*source, path, most);
}

}  // namespace dsec::calls
