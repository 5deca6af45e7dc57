#include "api/e2b/interpreter/interpreter.h"

#include <fmt/format.h>

#include "base/json_writer.h"
#include "base/text.h"

namespace dsec {

std::string_view InterpreterBoot();
std::string_view InterpreterServer();
std::string_view InterpreterContexts();
std::string_view InterpreterKernel();
std::string_view InterpreterForms();
std::string_view InterpreterPlots();

namespace e2b {
namespace {

constexpr int kNoSuchProgram = 127;

// Python reads it from standard input, so nothing is added to the sandbox's files. This JSON is
// also a Python literal.
std::string Program() {
  const Json sources = JsonObject()
                           .Add("dsec_boot", InterpreterBoot())
                           .Add("dsec_server", InterpreterServer())
                           .Add("dsec_contexts", InterpreterContexts())
                           .Add("dsec_kernel", InterpreterKernel())
                           .Add("dsec_forms", InterpreterForms())
                           .Add("dsec_plots", InterpreterPlots())
                           .Finish();
  return fmt::format("SOURCES = {}\nexec(SOURCES['dsec_boot'])\nboot(SOURCES)\n", sources.text);
}

// The command ends once the port is listened on, by its own child or by an earlier one's.
Task<> Start(SandboxService& sandboxes, SandboxRef box) {
  const Command command{.line = std::vector<std::string>{"python3", "-", "dsec_server",
                                                         std::to_string(kInterpreterPort)},
                        .timeout = 60,
                        .input = Program(),
                        .max_output = 2048};
  DSEC_CO_LET(const CommandResult result, co_await sandboxes.Exec(std::move(box), command));
  if (result.exit_code == 0) co_return Ok();
  if (result.exit_code == kNoSuchProgram) {
    co_return Fail(Code::kUnsupported,
                   "the code interpreter needs python3, version 3.8 or later, on the sandbox's "
                   "PATH; use a template that has it");
  }
  co_return Fail(Code::kSandboxBroken,
                 fmt::format("the sandbox's python3 did not start the code interpreter ({}): {}",
                             NameOf(result.outcome), Trim(result.err.kept)));
}

}  // namespace

Task<PortStream> OpenInterpreter(SandboxService& sandboxes, SandboxRef box) {
  Result<PortStream> stream = co_await sandboxes.OpenPort(box, kInterpreterPort);
  if (stream || stream.error().code != Code::kNotReady) co_return stream;
  DSEC_CO_TRY(co_await Start(sandboxes, box));
  co_return co_await sandboxes.OpenPort(box, kInterpreterPort);
}

}  // namespace e2b
}  // namespace dsec
