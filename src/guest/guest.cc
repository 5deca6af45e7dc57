#include "guest/guest.h"

#include <malloc.h>
#include <sys/mman.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>

#include "base/clock.h"
#include "guest/file_operations.h"

namespace dsec::guest {
namespace {

// Time for a file operation to remove its half-written file.
constexpr double kHelperGrace = 2;
constexpr double kAcceptPause = 0.05;
constexpr double kQuietBeforeRest = 2;
constexpr int kLargeBlock = 1 << 20;

}  // namespace

void Guest::Serve() {
  // Left alone, glibc raises this as large blocks are freed, and then keeps them.
  mallopt(M_MMAP_THRESHOLD, kLargeBlock);
  mallopt(M_TRIM_THRESHOLD, 2 * kLargeBlock);
  while (true) {
    Poller poller;
    for (Client& client : clients_) Read(client);
    freezer_.Advance(poller);
    commands_.Advance(poller);
    const size_t left = std::erase_if(clients_, [](const Client& client) {
      return client.finished || (client.helper == 0 && !client.connection->Open());
    });
    if (left > 0 && mallinfo2().fordblks > kLargeBlock) malloc_trim(0);
    if (left > 0) rest_at_ = SteadyTime() + kQuietBeforeRest;
    Rest(poller);
    for (Client& client : clients_) Watch(client, poller);
    sandbox_.forbidden.Watch(poller);
    sandbox_.meter.Watch(poller);
    poller.Watch(child_signals_, POLLIN, [this] { Reap(); });
    if (SteadyTime() >= accept_at_) {
      poller.Watch(listener_, POLLIN, [this] { Accept(); });
    } else {
      poller.WakeAt(accept_at_);
    }
    poller.Wait();
  }
}

// Most sandboxes are idle most of the time, so this gives back what only speeds up a next request.
void Guest::Rest(Poller& poller) {
  if (SteadyTime() < rest_at_) return poller.WakeAt(rest_at_);
  rest_at_ = kNever;
  sandbox_.groups.DropSpare();
  madvise(Scratch().data(), Scratch().size(), MADV_DONTNEED);
  malloc_trim(0);
}

void Guest::Accept() {
  Fd socket(accept4(listener_.Get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (socket) {
    clients_.push_back({std::make_shared<Connection>(std::move(socket))});
  } else if (errno != EAGAIN) {
    accept_at_ = SteadyTime() + kAcceptPause;  // Out of descriptors; the request waits.
  }
}

void Guest::Reap() {
  signalfd_siginfo notice{};
  if (read(child_signals_.Get(), &notice, sizeof notice) < 0) return;
  int status = 0;
  for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0;) {
    // A workload that asks to be traced by its parent would stay stopped for ever.
    if (WIFSTOPPED(status)) {
      kill(pid, SIGKILL);
      continue;
    }
    commands_.OnExit(pid, status);
    for (Client& client : clients_) client.finished |= client.helper == pid;
  }
  // The workload may have stopped children that still work for the guest.
  commands_.ResumeLaunches();
  for (const Client& client : clients_) {
    if (client.helper != 0 && !client.finished) kill(client.helper, SIGCONT);
  }
}

void Guest::Read(Client& client) {
  while (client.helper == 0 && !client.finished) {
    client.held = client.delivery && client.delivery->Blocked();
    if (client.held) return;
    const std::optional<Message> message = client.connection->Next();
    if (!message) return;
    if (client.delivery) {
      const std::optional<Message> answer = client.delivery->Take(*message);
      if (answer) client.connection->Send(*answer);
      client.finished = answer.has_value();
    } else if (const Result<> handled = Handle(client, *message); !handled) {
      client.connection->Send(wire::Encode(handled));
      // Hanging up stops the node from sending the rest of a stream.
      client.finished = !message->Is(Kind::kStart);
    }
  }
}

void Guest::Watch(Client& client, Poller& poller) {
  if (client.helper == 0) {
    const bool blocked = client.delivery && client.delivery->Blocked();
    client.connection->Watch(poller, !blocked);
    // The process may have ended in this very turn, with more input already read.
    if (client.held && !blocked) poller.WakeAt(0);
  } else if (client.kill_at == kNever) {
    client.connection->WatchHangUp(poller,
                                   [&client] { client.kill_at = SteadyTime() + kHelperGrace; });
  } else if (SteadyTime() < client.kill_at) {
    poller.WakeAt(client.kill_at);
  } else {
    kill(client.helper, SIGKILL);
  }
}

Result<> Guest::Handle(Client& client, const Message& request) {
  if (request.Is(Kind::kConfigure)) {
    Configure(request);
    client.connection->Send(Status());
  } else if (request.Is(Kind::kStatus)) {
    client.connection->Send(Status());
  } else if (request.Is(Kind::kFreeze)) {
    return freezer_.Hold(client.connection);
  } else if (request.Is(Kind::kPause)) {
    return freezer_.Pause(client.connection);
  } else if (request.Is(Kind::kResume)) {
    client.connection->Send(wire::Encode(freezer_.Resume()));
  } else if (request.Is(Kind::kInput)) {
    DSEC_LET(client.delivery, commands_.OpenInput(request));
  } else if (wire::IsFileOperation(request)) {
    DSEC_LET(client.helper, StartFileOperation(sandbox_, request, *client.connection));
  } else {
    return commands_.Handle(request, client.connection);
  }
  return {};
}

void Guest::Configure(const Message& request) {
  Defaults& defaults = sandbox_.defaults;
  defaults = {.env = request.Texts(Tag::kEnv),
              .secrets = request.Texts(Tag::kSecret),
              .cwd = request.Text(Tag::kCwd),
              .user = request.Text(Tag::kUser)};
  defaults.had_shell = HasShell(defaults);
}

Message Guest::Status() const {
  Message status(Kind::kOk);
  status.AddInt(Tag::kVersion, wire::kVersion).AddFlag(Tag::kBusy, commands_.ForegroundRunning());
  status.AddFlag(Tag::kKilledByHost, sandbox_.meter.Read().kills.by_host > 0);
  for (const std::string& secret : sandbox_.defaults.secrets) status.Add(Tag::kSecret, secret);
  return status;
}

}  // namespace dsec::guest
