#include <array>

#include "api/native/routes.h"

namespace dsec::native {
namespace {

Task<> Exec(Call& call, const Services& services) {
  DSEC_CO_LET(Command command, co_await ReadCommand(call.Body()));
  command.caller_gone = [&call] { return call.ClientGone(); };
  DSEC_CO_LET(const auto result, co_await services.sandboxes.Exec(call.Box(), std::move(command)));
  co_return co_await call.Reply(Encode(result));
}

Task<> Spawn(Call& call, const Services& services) {
  DSEC_CO_LET(Command command, co_await ReadCommand(call.Body()));
  DSEC_CO_LET(const auto process,
              co_await services.sandboxes.Spawn(call.Box(), std::move(command)));
  co_return co_await call.Reply(Encode(process), 201);
}

Task<> ListProcesses(Call& call, const Services& services) {
  DSEC_CO_LET(const auto processes, co_await services.sandboxes.ListProcesses(call.Box()));
  co_return co_await call.Reply(EncodeList("processes", processes));
}

Task<> Follow(Call& call, const Services& services) {
  DSEC_CO_LET(const int64_t out, call.Parameters().Offset("stdout_offset"));
  DSEC_CO_LET(const int64_t err, call.Parameters().Offset("stderr_offset"));
  DSEC_CO_LET(const auto source,
              co_await services.sandboxes.Attach(call.Box(), call.Name(), out, err));
  DSEC_CO_TRY(co_await call.BeginLines());
  while (true) {
    const Result<OutputEvent> event = co_await source->Next();
    if (!event) co_return co_await call.SendErrorLine(event.error());
    DSEC_CO_TRY(co_await call.SendLine(EncodeEvent(*event)));
    if (std::holds_alternative<CommandResult>(*event)) co_return Ok();
  }
}

Task<> Wait(Call& call, const Services& services) {
  DSEC_CO_LET(const auto timeout, co_await ReadWaitTimeout(call.Body()));
  DSEC_CO_LET(const auto result,
              co_await services.sandboxes.Wait(call.Box(), call.Name(), timeout));
  co_return co_await call.Reply(Encode(result));
}

Task<> SendInput(Call& call, const Services& services) {
  const std::string op_id = call.Parameters().Text("op_id");
  DSEC_CO_LET(const bool close, call.Parameters().Flag("close"));
  DSEC_CO_TRY(co_await services.sandboxes.SendInput(call.Box(), call.Name(), op_id, call, close));
  co_return co_await call.ReplyEmpty();
}

Task<> Signal(Call& call, const Services& services) {
  DSEC_CO_LET(const SignalSpec spec, co_await ReadSignalSpec(call.Body()));
  DSEC_CO_TRY(co_await services.sandboxes.Signal(call.Box(), call.Name(), spec.op_id, spec.signal));
  co_return co_await call.ReplyEmpty();
}

Task<> Resize(Call& call, const Services& services) {
  DSEC_CO_LET(const TerminalSize size, co_await ReadTerminalSize(call.Body()));
  DSEC_CO_TRY(co_await services.sandboxes.Resize(call.Box(), call.Name(), size));
  co_return co_await call.ReplyEmpty();
}

Task<> OpenShell(Call& call, const Services& services) {
  DSEC_CO_LET(const ShellSpec spec, co_await ReadShellSpec(call.Body()));
  DSEC_CO_LET(const std::string id,
              co_await services.sandboxes.OpenShell(call.Box(), spec.op_id, spec.context));
  Json shell = JsonObject().Add("id", id).Finish();
  co_return co_await call.Reply(std::move(shell), 201);
}

Task<> RunInShell(Call& call, const Services& services) {
  DSEC_CO_LET(Command command, co_await ReadShellCommand(call.Body()));
  command.caller_gone = [&call] { return call.ClientGone(); };
  DSEC_CO_LET(const auto result,
              co_await services.sandboxes.RunInShell(call.Box(), call.Name(), std::move(command)));
  co_return co_await call.Reply(Encode(result));
}

Task<> CloseShell(Call& call, const Services& services) {
  DSEC_CO_TRY(co_await services.sandboxes.CloseShell(call.Box(), call.Name()));
  co_return co_await call.ReplyEmpty();
}

// For a route that may wait for ever, and that changes nothing by being given up.
template <Task<> (*Serve)(Call&, const Services&)>
Task<> WhileConnected(Call& call, const Services& services) {
  return call.WhileConnected(Serve(call, services));
}

constexpr auto kProcessRoutes = std::to_array<Route>({
    {"POST", "/v1/sandboxes/{id}/exec", Exec},
    {"POST", "/v1/sandboxes/{id}/processes", Spawn},
    {"GET", "/v1/sandboxes/{id}/processes", ListProcesses},
    {"GET", "/v1/sandboxes/{id}/processes/{process}/output", Follow, "stdout_offset stderr_offset"},
    {"POST", "/v1/sandboxes/{id}/processes/{process}/wait", WhileConnected<Wait>},
    {"POST", "/v1/sandboxes/{id}/processes/{process}/input", WhileConnected<SendInput>,
     "op_id close"},
    {"POST", "/v1/sandboxes/{id}/processes/{process}/signal", Signal},
    {"POST", "/v1/sandboxes/{id}/processes/{process}/resize", Resize},
    {"POST", "/v1/sandboxes/{id}/shells", OpenShell},
    {"POST", "/v1/sandboxes/{id}/shells/{shell}/run", RunInShell},
    {"DELETE", "/v1/sandboxes/{id}/shells/{shell}", CloseShell},
});

}  // namespace

std::span<const Route> ProcessRoutes() { return kProcessRoutes; }

}  // namespace dsec::native
