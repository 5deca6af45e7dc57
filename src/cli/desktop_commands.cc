#include <poll.h>

#include <array>
#include <memory>

#include "base/files.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/connect.h"
#include "cli/display/messages.h"
#include "cli/process/terminal.h"

namespace dsec::cli {
namespace {

struct DesktopArguments {
  std::string id;
  std::string file;
  std::optional<int64_t> offset;
  bool follow = false;
  bool interactive = false;
};

Result<> SaveScreenshot(const DesktopArguments& given) {
  if (given.file == "-" && isatty(STDOUT_FILENO) == 1) {
    return Fail(Code::kInvalidArgument, "'-' writes standard output, which is a terminal");
  }
  DSEC_LET(const std::string path, SandboxPath(given.id));
  DSEC_LET(Client client, Connect());
  std::string png;
  DSEC_TRY(client.Retry([&]() -> Result<> {
    DSEC_LET(const auto response, client.Open({.method = "GET", .path = path + "/screenshot"}));
    DSEC_LET(png, ReadAll(*response));
    return {};
  }));
  return given.file == "-" ? Print(png) : WriteFile(AT_FDCWD, given.file, png, 0666);
}

// Returns the offset of what comes next.
Result<int64_t> PrintConsole(Client& client, const std::string& console, int64_t offset) {
  DSEC_LET(const Json output, client.Call("GET", console + "?offset=" + std::to_string(offset)));
  DSEC_LET(const std::string bytes, BytesOf(output, "data"));
  const auto start = static_cast<int64_t>(NumberOf(output, "offset"));
  if (start > offset) Tell(std::to_string(start - offset) + " bytes are no longer kept");
  DSEC_TRY(Print(bytes));
  return start + std::ssize(bytes);
}

Result<> WriteToConsole(Client& client, const std::string& console, std::string_view bytes) {
  if (bytes.empty()) return {};
  boost::json::object body = {{"op_id", RandomHex(16)}};
  PutBytes(body, "data", bytes);
  DSEC_TRY(client.Call("POST", console, body));
  return {};
}

Result<> ShowConsole(Client& client, const DesktopArguments& given) {
  constexpr int kPollMilliseconds = 100;
  constexpr char kLeave = 0x1d;  // Ctrl-]
  DSEC_LET(const std::string sandbox, SandboxPath(given.id));
  const std::string console = sandbox + "/console";
  DSEC_LET(int64_t offset, PrintConsole(client, console, given.offset.value_or(0)));
  if (!given.follow && !given.interactive) return {};
  std::optional<RawMode> raw;
  if (given.interactive && isatty(STDIN_FILENO) == 1) {
    Tell("Ctrl-] leaves the console");
    raw.emplace();
  }
  pollfd input{given.interactive ? STDIN_FILENO : -1, POLLIN};
  while (true) {
    if (poll(&input, 1, kPollMilliseconds) > 0) {
      std::array<char, 4096> buffer{};
      const ssize_t count = TEMP_FAILURE_RETRY(read(input.fd, buffer.data(), buffer.size()));
      DSEC_TRY(Sys(count, "read standard input"));
      if (count == 0) input.fd = -1;
      const std::string_view typed(buffer.data(), count);
      const size_t leave = raw ? typed.find(kLeave) : std::string_view::npos;
      DSEC_TRY(WriteToConsole(client, console, typed.substr(0, leave)));
      if (leave != std::string_view::npos) return {};
    }
    DSEC_LET(offset, PrintConsole(client, console, offset));
  }
}

}  // namespace

Subcommand ScreenshotCommand() {
  auto given = std::make_shared<DesktopArguments>();
  return {.name = "screenshot",
          .summary = "Save a full VM's screen as a PNG",
          .details = "Example:\n  dsec screenshot \"$id\" screen.png",
          .options = {{"ID", "", "The sandbox, whose backend is vm", &given->id},
                      {"FILE", "", "Where to save it, or - for standard output", &given->file}},
          .run = [given] { return StatusOf(SaveScreenshot(*given)); }};
}

Subcommand ConsoleCommand() {
  auto given = std::make_shared<DesktopArguments>();
  const auto show = [given](Client& client) { return ShowConsole(client, *given); };
  return {
      .name = "console",
      .summary = "Print or use a virtual machine's serial console",
      .details = R"(It needs no program of dsec's inside. On a terminal, Ctrl-] ends --interactive.

Examples:
  dsec console "$id" | tail
  dsec console --interactive "$id")",
      .options = {{"ID", "", "The sandbox, whose backend is microvm or vm", &given->id},
                  {"--offset", "BYTES", "Leave out this much of the start", &given->offset},
                  {"-f,--follow", "", "Keep printing until interrupted", &given->follow},
                  {"-i,--interactive", "", "Follow, and send standard input to it",
                   &given->interactive}},
      .run = [show] { return UntilInterrupted(show); }};
}

}  // namespace dsec::cli
