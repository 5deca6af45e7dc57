#include "node/black_box.h"

#include <fmt/core.h>
#include <netinet/in.h>

#include <csignal>

#include "base/sockets.h"
#include "node/commands.h"
#include "node/files.h"
#include "node/network.h"
#include "workflow/verify/subject/subject.h"

namespace dsec {
std::string_view SubjectProgram();
}

namespace dsec::node {
namespace {

constexpr int kMostConnections = 128;  // More wait in the listener's queue.

template <typename Address>
Result<Fd> ListenWithin(int space, int family, const Address& address) {
  DSEC_LET(Fd listener, SocketIn(space, family, SOCK_STREAM));
  DSEC_TRY(Sys(bind(listener.Get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
               "listen in the grader"));
  DSEC_TRY(Sys(listen(listener.Get(), SOMAXCONN), "listen in the grader"));
  return listener;
}

Message AboutPlace(Kind kind, int port) {
  if (port != 0) return Message(kind).AddInt(Tag::kNumber, port);
  const sockaddr_un address = verify::SubjectAddress();
  return Message(kind).Add(Tag::kPath, {address.sun_path, sizeof address.sun_path});
}

// As a shell has it.
int StatusOf(const CommandResult& result) {
  return result.exit_code.value_or(128 + result.signal.value_or(SIGKILL));
}

}  // namespace

// One dsec-subject. As a ByteSource it is that program's standard input.
struct BlackBox::Caller : ByteSource {
  explicit Caller(Socket connection) : socket(std::move(connection)) {}

  Task<Message> Next() {
    while (true) {
      DSEC_CO_LET(std::optional<Message> message, reader.Next());
      if (message) co_return std::move(*message);
      const Result<size_t> count = co_await socket.Read(buffer);
      if (!count || *count == 0) co_return Fail(Code::kProcessEnded, "dsec-subject has ended");
      reader.Feed({buffer.data(), *count});
    }
  }

  Task<std::string> Read() override {
    DSEC_CO_LET(const Message message, co_await Next());
    co_return message.Text(Tag::kBytes);
  }

  Socket socket;
  MessageReader reader{4 << 20};
  std::string buffer = std::string(64 << 10, '\0');
  bool answered = false;
};

Task<std::shared_ptr<BlackBox>> BlackBox::Open(Use grader, Use subject, std::vector<int> ports) {
  TextSource program{std::string(SubjectProgram())};
  const FileRef place{verify::kSubjectProgram, "0"};
  DSEC_CO_TRY(co_await Upload(grader, Kind::kWriteFile, place, 0755, program));
  DSEC_CO_LET(auto guard, LayerGuard::Open(*subject));
  const auto self = std::make_shared<BlackBox>(subject, std::move(guard));
  const auto close = [self](BlackBox* /*same*/) {
    self->open_ = false;
    self->fewer_.NotifyAll();
    for (Socket& listener : self->listeners_) listener.Wake();
  };
  std::shared_ptr<BlackBox> held(self.get(), close);

  Host& host = grader->host;
  ports.push_back(0);  // Stands for dsec-subject's socket.
  if (IsMachine(*grader)) {
    for (const int port : ports) {
      const Message request = AboutPlace(Kind::kListenAt, port);
      DSEC_CO_TRY(co_await Link::Ask(*grader, request));
      host.loop.Start("listen to a grader", self->ListenInMachine(self, grader.Shared(), port));
    }
    co_return held;
  }
  DSEC_CO_LET(const Fd space, host.backend.OpenNetworkNamespace(grader->record.handle));
  for (const int port : ports) {
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    DSEC_CO_LET(Fd fd, port == 0 ? ListenWithin(space.Get(), AF_UNIX, verify::SubjectAddress())
                                 : ListenWithin(space.Get(), AF_INET, address));
    Socket& listener = self->listeners_.emplace_back(host.loop, std::move(fd));
    host.loop.Start("listen to a grader", self->Listen(self, listener, port));
  }
  co_return held;
}

Task<> BlackBox::Listen([[maybe_unused]] std::shared_ptr<BlackBox> self, Socket& listener,
                        int port) {
  while (true) {
    while (open_ && connections_ >= kMostConnections) co_await fewer_.Wait();
    DSEC_CO_LET(Fd fd, co_await Accept(listener, open_));
    if (!fd) co_return Ok();
    Take(Socket(subject_->host.loop, std::move(fd)), port);
  }
}

// It ends with the grader.
Task<> BlackBox::ListenInMachine([[maybe_unused]] std::shared_ptr<BlackBox> self,
                                 std::shared_ptr<Sandbox> grader, int port) {
  while (open_) {
    while (open_ && connections_ >= kMostConnections) co_await fewer_.Wait();
    Message request = AboutPlace(Kind::kAcceptAt, port);
    Result<Socket> socket = co_await ReachInto(*grader, std::move(request), kForever);
    if (!socket) {
      if (open_) Note(socket.error());
      break;
    }
    Take(std::move(*socket), port);
  }
  co_return Ok();
}

void BlackBox::Take(Socket socket, int port) {
  ++connections_;
  subject_->host.loop.Start(
      "serve a grader", port == 0
                            ? Serve(shared_from_this(), std::make_shared<Caller>(std::move(socket)))
                            : Forward(shared_from_this(), std::move(socket), port));
}

void BlackBox::Note(const Error& error) {
  if (fault_ && Describe(error.code).fault == Fault::kPlatform) fault_ = Fail(error);
}

Task<> BlackBox::Forward([[maybe_unused]] std::shared_ptr<BlackBox> self, Socket near, int port) {
  Result<Socket> far = co_await ConnectToPort(*subject_, port);
  if (far) {
    const Inspection none;
    std::ignore = co_await Couple(subject_->host.loop, near, *far, none);
  } else {
    Note(far.error());
    Reset(near);
  }
  --connections_;
  fewer_.NotifyAll();
  co_return Ok();
}

Task<> BlackBox::Serve([[maybe_unused]] std::shared_ptr<BlackBox> self,
                       std::shared_ptr<Caller> caller) {
  const Result<> ran = co_await RunFor(caller);
  if (!ran) {
    Note(ran.error());
    const Message failure = wire::Encode(ran);
    std::ignore = co_await caller->socket.Write(failure.Bytes());
  }
  shutdown(caller->socket.Descriptor(), SHUT_RDWR);
  --connections_;
  fewer_.NotifyAll();
  co_return Ok();
}

Task<> BlackBox::RunFor(std::shared_ptr<Caller> caller) {
  DSEC_CO_LET(const Message start, co_await caller->Next());
  const Command command{.line = start.Texts(Tag::kArgument),
                        .keep_input_open = true,
                        .max_output = 1 << 20,
                        .lossless = true};
  DSEC_CO_LET(const ProcessInfo process, co_await Spawn(subject_, command));
  subject_->host.loop.Start("feed a subject", Feed(shared_from_this(), caller, process.id));
  DSEC_CO_LET(const auto output, co_await Attach(subject_, process.id, 0, 0));
  while (!caller->answered) {
    DSEC_CO_LET(const OutputEvent event, co_await output->Next());
    Message message(Kind::kOutput);  // An empty one finds out whether the caller is still there.
    if (const auto* chunk = std::get_if<OutputChunk>(&event)) {
      message.AddInt(Tag::kStream, static_cast<int>(chunk->stream)).Add(Tag::kBytes, chunk->bytes);
    } else if (const auto* result = std::get_if<CommandResult>(&event)) {
      message = Message(Kind::kResult).AddInt(Tag::kExitCode, StatusOf(*result));
      stalled_ += result->stalled;
      caller->answered = true;
    }
    const Result<> sent = co_await caller->socket.Write(message.Bytes());
    if (!sent && !caller->answered) DSEC_CO_TRY(co_await Signal(subject_, process.id, "", SIGKILL));
  }
  co_return Ok();
}

// Ending dsec-subject, as `timeout` does, ends the command.
Task<> BlackBox::Feed([[maybe_unused]] std::shared_ptr<BlackBox> self,
                      std::shared_ptr<Caller> caller, std::string process) {
  Result<> fed = co_await SendInput(subject_, process, "", *caller, true);
  if (!fed) Note(fed.error());
  for (bool connected = true; connected;) {
    const Result<Message> next = co_await caller->Next();
    connected = next.has_value();
  }
  if (!caller->answered) fed = co_await Signal(subject_, process, "", SIGKILL);
  if (!fed) Note(fed.error());
  co_return Ok();
}

Task<> BlackBox::Audit(const CommandResult& graded) {
  DSEC_CO_TRY(Result<>(fault_));
  DSEC_CO_TRY(guard_->Check());
  DSEC_CO_TRY(CheckNetworkSince(*subject_, 0));
  const Message request(Kind::kStatus);
  DSEC_CO_LET(const Message status, co_await Link::Ask(*subject_, request));
  if (status.Has(Tag::kKilledByHost)) co_return KilledByHost();
  if (graded.outcome != Outcome::kTimeout) co_return Ok();

  // Only a process that has ended says how long it was kept waiting.
  double stalled = stalled_;
  DSEC_CO_LET(const std::vector<ProcessInfo> processes, co_await ListProcesses(subject_));
  for (const ProcessInfo& process : processes) {
    if (process.id != "start" || !process.running) continue;
    DSEC_CO_TRY(co_await Signal(subject_, process.id, "", SIGKILL));
    DSEC_CO_LET(const CommandResult result, co_await Wait(subject_, process.id, kGuestPatience));
    stalled = result.stalled;
  }
  // The others were killed with the grader's command, and are on their way out.
  for (bool ending = true; ending && connections_ > 0;) ending = co_await fewer_.Wait(1);
  stalled = std::max(stalled, stalled_);
  if (stalled <= graded.duration * subject_->host.settings.node.max_stall_share) co_return fault_;
  co_return Fail(Code::kStalled,
                 fmt::format("the grader timed out after {:.3f} s, but the node kept the program "
                             "under test waiting for {:.3f} s",
                             graded.duration, stalled));
}

}  // namespace dsec::node
