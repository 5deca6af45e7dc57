#include "cli/connect.h"

#include "cli/display/messages.h"
#include "cli/process/signals.h"

namespace dsec::cli {

Result<Client> Connect() {
  DSEC_LET(Servers servers, Servers::FromEnvironment());
  return Client(std::move(servers), {.on_wait = Tell});
}

Result<int> UntilInterrupted(const std::function<Result<>(Client&)>& work) {
  DSEC_LET(Client client, Connect());
  DSEC_LET(client.Options().cancel_fd, CatchInterrupts());
  const Result<> done = work(client);
  if (!done && Interruption() != 0) return StatusOfSignal(Interruption());
  DSEC_TRY(done);
  return 0;
}

// An unset shell variable must not turn a request for one thing into a request for all.
Result<std::string> SandboxPath(const std::string& id) {
  if (id.empty()) return Fail(Code::kInvalidArgument, "the sandbox id is empty");
  return "/v1/sandboxes/" + UrlEscape(id);
}

Result<std::string> JobPath(const std::string& name) { return NamedPath("job", name); }

Result<std::string> ImagePath(const std::string& name) {
  if (name.empty()) return Fail(Code::kInvalidArgument, "the image name is empty");
  return "/v1/images/" + UrlEscape(name);
}

Result<std::string> NamedPath(const std::string& kind, const std::string& name) {
  if (name.empty()) return Fail(Code::kInvalidArgument, "the " + kind + "'s name is empty");
  return "/v1/" + kind + "s/" + UrlEscape(name);
}

}  // namespace dsec::cli
