#include <array>
#include <memory>
#include <set>

#include "base/files.h"
#include "base/json_text.h"
#include "base/text.h"
#include "cli/archive/pending_file.h"
#include "cli/commands.h"
#include "cli/connect.h"
#include "cli/display/format.h"
#include "cli/display/messages.h"
#include "cli/process/foreground.h"
#include "cli/sandbox_options.h"

namespace dsec::cli {
namespace {

constexpr int kNotCompiled = 126;  // As a shell has it for what it cannot execute.
// Only guards this process's memory: the server has its own limit.
constexpr size_t kLargestPart = 1 << 30;

struct CallArguments {
  Words source;
  std::optional<std::string> code;
  std::optional<std::string> language;
  std::optional<std::string> backend;
  std::optional<std::string> image;
  Words layers;
  Words env;
  Words files;
  Words fetch;
  Words network;
  std::string output = ".";
  std::optional<double> timeout;
  std::optional<double> cpu_timeout;
  std::optional<int64_t> memory_mb;
  std::optional<int64_t> max_output;
  std::optional<double> compile_timeout;
  std::optional<int64_t> compile_memory_mb;
  bool json = false;
};

std::string LastName(const std::string& path) { return path.substr(path.rfind('/') + 1); }

Result<std::string> LanguageOf(const CallArguments& given) {
  constexpr auto kExtensions =
      std::to_array<std::pair<std::string_view, std::string_view>>({{".py", "python"},
                                                                    {".sh", "bash"},
                                                                    {".c", "c"},
                                                                    {".cc", "cpp"},
                                                                    {".cpp", "cpp"},
                                                                    {".js", "javascript"},
                                                                    {".go", "go"},
                                                                    {".rs", "rust"},
                                                                    {".java", "java"}});
  if (given.language) return *given.language;
  if (given.code || given.source[0] == "-") return "python";
  // As for compilers, the one extension whose case has a meaning.
  if (given.source[0].ends_with(".C")) return "cpp";
  const std::string name = Lowercase(given.source[0]);
  for (const auto& [extension, language] : kExtensions) {
    if (name.ends_with(extension)) return std::string(language);
  }
  return Fail(Code::kInvalidArgument,
              "cannot tell the language of '" + given.source[0] + "'; give --language");
}

Result<std::string> ReadInput() {
  DSEC_LET(std::string bytes, ReadUpTo(STDIN_FILENO, kLargestPart + 1));
  if (bytes.size() > kLargestPart) return Fail(Code::kLimitExceeded, "the input is over 1 GiB");
  return bytes;
}

Result<std::string> CodeOf(const CallArguments& given) {
  if (given.code) return *given.code;
  const std::string& path = given.source[0];
  DSEC_LET(std::string code, path == "-" ? ReadInput() : ReadFile(AT_FDCWD, path, kLargestPart));
  if (Utf8Prefix(code) == code.size()) return code;
  return Fail(Code::kInvalidArgument, "'" + path + "' is not UTF-8");
}

Result<boost::json::object> FilesOf(const Words& words) {
  boost::json::object files;
  for (const std::string& word : words) {
    const size_t equals = word.find('=');
    const std::string path = equals == std::string::npos ? LastName(word) : word.substr(0, equals);
    DSEC_LET(const std::string bytes, ReadFile(AT_FDCWD, word.substr(equals + 1), kLargestPart));
    if (files.contains(path)) return Fail(Code::kInvalidArgument, "two files are named " + path);
    PutBytes(files[path].emplace_object(), "data", bytes);
  }
  return files;
}

Result<boost::json::object> CallJson(const CallArguments& given) {
  boost::json::object json;
  DSEC_LET(json["language"], LanguageOf(given));
  DSEC_LET(json["code"], CodeOf(given));
  DSEC_LET(json["env"], Variables("--env", given.env));
  DSEC_LET(json["files"], FilesOf(given.files));
  json["layers"] = ListJson(given.layers);
  json["fetch"] = ListJson(given.fetch);
  Put(json, "network", given.network);
  Put(json, "backend", given.backend);
  Put(json, "image", given.image);
  Put(json, "timeout", given.timeout);
  Put(json, "cpu_timeout", given.cpu_timeout);
  Put(json, "memory_mb", given.memory_mb);
  Put(json, "max_output", given.max_output);
  Put(json, "compile_timeout", given.compile_timeout);
  Put(json, "compile_memory_mb", given.compile_memory_mb);
  if (isatty(STDIN_FILENO) != 1) {
    DSEC_LET(const std::string input, ReadInput());
    PutBytes(json, "stdin", input);
  }
  return json;
}

// Names come from the command line, never from the answer.
Result<> SaveFetched(const CallArguments& given, int folder, const Json& result) {
  for (const std::string& path : given.fetch) {
    const Json& file = Member(Member(result, "files"), path);
    if (file.is_null()) {
      Tell("the program left no file '" + path + "'");
      continue;
    }
    DSEC_LET(const std::string bytes, BytesOf(file, "data"));
    DSEC_LET(PendingFile saved, PendingFile::Create(folder, 0666));
    DSEC_TRY(WriteAll(saved.Get(), bytes));
    DSEC_TRY(saved.Commit(LastName(path)));
  }
  return {};
}

Result<> PassOnOutput(const Json& result, bool ran) {
  DSEC_LET(const std::string out, BytesOf(result, "stdout"));
  DSEC_LET(const std::string err, BytesOf(result, "stderr"));
  // A compiler's words must not pass for the program's answer.
  DSEC_TRY(ran ? Print(out) : WriteAll(STDERR_FILENO, out));
  DSEC_TRY(WriteAll(STDERR_FILENO, err));
  if (!ran || Member(result, "truncated") != true) return {};
  return Fail(Code::kLimitExceeded, "the output was too long, and its middle was dropped");
}

Result<int> MakeCall(const CallArguments& given) {
  if (given.source.size() != (given.code ? 0 : 1)) {
    return Fail(Code::kInvalidArgument, "give either one FILE or -c CODE");
  }
  std::set<std::string> names;
  for (const std::string& path : given.fetch) {
    if (names.insert(LastName(path)).second) continue;
    return Fail(Code::kInvalidArgument, "two files would be saved as " + LastName(path));
  }
  DSEC_LET(const Fd folder,
           OpenAt(AT_FDCWD, given.fetch.empty() ? "/" : given.output, O_PATH | O_DIRECTORY));
  DSEC_LET(Client client, Connect());
  DSEC_LET(const Json call, CallJson(given));
  Request request{.method = "POST", .path = "/v1/calls", .once = !given.network.empty()};
  DSEC_LET(request.body, RequestText(call));
  DSEC_LET(const Json result, client.Call(request));
  const bool ran = Member(result, "ran") == true;
  if (ran) DSEC_TRY(SaveFetched(given, folder.Get(), result));
  DSEC_TRY(given.json ? Print(FormatJson(result)) : PassOnOutput(result, ran));
  if (ran) return ExitStatus(result);
  const std::string outcome = TextOf(result, "outcome");
  Tell("the program did not compile" + (outcome == "exited" ? "" : " (" + outcome + ")"));
  return kNotCompiled;
}

}  // namespace

Subcommand CallCommand() {
  auto given = std::make_shared<CallArguments>();
  return {
      .name = "call",
      .summary = "Run a short program that keeps no state",
      .details = R"(Standard input is read to its end first, unless it is a terminal.
Exits with the program's status, 128 + N after signal N, 124 after a timeout,
137 if it ran out of memory, 126 if it did not compile, and 125 if dsec failed.

Examples:
  dsec call -c 'print(6 * 7)'
  dsec call --image languages --cpu-timeout 2 solution.cpp <case.txt
  dsec call --file data.csv --fetch plot.svg plot.py)",
      .options =
          {{"FILE", "", "The program's source, or - for standard input", &given->source},
           {"-c,--code", "CODE", "The source itself", &given->code},
           {"-l,--language", "NAME", "By default from FILE's extension, or python",
            &given->language},
           {"--backend", "NAME", "fncall (the default), container, microvm or vm", &given->backend},
           {"--image", "IMAGE", "Instead of the server's call.image", &given->image},
           {"--layer", "IMAGE", "Stack an image on top; later ones win", &given->layers},
           {"-e,--env", "NAME[=VALUE]", "Set a variable; a bare NAME passes on yours", &given->env},
           {"--file", "[PATH=]FILE", "Put a file beside the program, or at PATH", &given->files},
           {"--fetch", "PATH", "Save a file that the program leaves", &given->fetch},
           {"-o,--output", "FOLDER", "Where to save those; here by default", &given->output},
           NetworkOption(given->network),
           {"--timeout", "SECONDS", "Kill the program after this long", &given->timeout},
           {"--cpu-timeout", "SECONDS", "The same, in CPU time", &given->cpu_timeout},
           {"--memory-mb", "MIB", "Memory limit, its files included", &given->memory_mb},
           {"--max-output", "BYTES", "How much of each stream to keep", &given->max_output},
           {"--compile-timeout", "SECONDS", "The compiler's time", &given->compile_timeout},
           {"--compile-memory-mb", "MIB", "The compiler's memory", &given->compile_memory_mb},
           {"--json", "", "Print the whole result as JSON", &given->json}},
      .passes_status = true,
      .run = [given] { return MakeCall(*given); }};
}

}  // namespace dsec::cli
