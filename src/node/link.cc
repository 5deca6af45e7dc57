#include "node/link.h"

#include <fmt/format.h>

#include "base/clock.h"
#include "wire/bulk.h"

namespace dsec::node {
namespace {

constexpr size_t kMaxMessage = 4 << 20;

Failure Lose(Sandbox& sandbox) {
  if (Alive(sandbox)) sandbox.host.on_lost(sandbox);
  return Ended(sandbox.record.info);
}

// A sandbox that cannot be trusted can still be asked about and tidied.
bool DependsOnLayers(const Message& request) {
  return !request.Is(Kind::kConfigure) && !request.Is(Kind::kStatus) && !request.Is(Kind::kPause) &&
         !request.Is(Kind::kResume) && request.Kind<Kind>() < Kind::kScreenshot &&
         !request.Is(Kind::kSignal) && !request.Is(Kind::kCloseShell);
}

// Reads no further, since what follows is not ours.
Task<> TakeAcknowledgement(Socket& socket, size_t size) {
  for (std::string bytes(size, '\0'); size > 0;) {
    DSEC_CO_LET(const size_t count, co_await socket.Read(std::span(bytes.data(), size)));
    if (count == 0) co_return Fail(Code::kNotReady, "the connection ended at once");
    size -= count;
  }
  co_return Ok();
}

}  // namespace

Link::Link(Sandbox& sandbox, Fd socket, bool in_child)
    : sandbox_(sandbox),
      socket_(sandbox.host.loop, std::move(socket)),
      in_child_(in_child),
      inbox_(kMaxMessage) {}

Task<std::unique_ptr<Link>> Link::Connect(Sandbox& sandbox, bool in_child) {
  constexpr double kPause = 0.02;
  const double deadline = SteadyTime() + sandbox.host.settings.server.queue_timeout;
  while (Alive(sandbox)) {
    Result<Fd> socket = sandbox.host.backend.Connect(sandbox.record.handle);
    if (socket) co_return std::unique_ptr<Link>(new Link(sandbox, std::move(*socket), in_child));
    if (socket.error().code == Code::kSandboxLost) break;
    if (SteadyTime() > deadline) co_return Fail(socket.error());
    co_await Sleep(kPause);
  }
  co_return Lose(sandbox);
}

Task<std::unique_ptr<Link>> Link::Open(Sandbox& sandbox, const Message& request) {
  DSEC_CO_LET(auto link, co_await Connect(sandbox, wire::IsFileOperation(request)));
  link->starts_ = request.Is(Kind::kStart);
  link->freezes_ = DependsOnLayers(request);
  if (request.Is(Kind::kConfigure)) sandbox.layers.residents = false;  // Nothing has run yet.
  if (DependsOnLayers(request)) {
    DSEC_CO_LET(link->guard_,
                LayerGuard::Open(sandbox, link->starts_ || request.Is(Kind::kOpenShell)));
  }
  DSEC_CO_TRY(co_await link->Send(request));
  co_return link;
}

Task<Message> Link::Ask(Sandbox& sandbox, const Message& request, double seconds) {
  DSEC_CO_LET(const auto link, co_await Open(sandbox, request));
  co_return co_await link->Receive(seconds);
}

Task<bool> Link::Write(std::string_view bytes) {
  const Result<> sent = co_await socket_.Write(bytes);
  if (sent) co_return true;
  const int cause = sent.error().system_error;
  if (cause == EPIPE || cause == ECONNRESET) co_return false;
  // Each side would now wait for the other.
  co_return Fail(Code::kUnavailable, "reach the sandbox's guest: " + sent.error().message);
}

Task<std::optional<Message>> Link::Read(double seconds) {
  while (true) {
    DSEC_CO_LET(std::optional<Message> message, inbox_.Next());
    if (message) co_return message;
    const Result<size_t> count = co_await socket_.Read(inbox_.Room(), seconds);
    if (!count && count.error().system_error == ETIMEDOUT) co_return std::nullopt;
    if (!count || *count == 0) co_return Fail(Code::kUnavailable, "the sandbox's guest hung up");
    inbox_.Received(*count);
  }
}

Task<std::optional<Message>> Link::Listen(double seconds, bool final) {
  Result<std::optional<Message>> message = co_await Read(seconds);
  if (message && !*message && !final) co_return message;
  const Message* got = message && *message ? &**message : nullptr;
  const bool ran = got != nullptr && (got->Is(Kind::kOutput) || got->Is(Kind::kResult) ||
                                      (got->Is(Kind::kProcess) && starts_));
  if (guard_ && !ran) DSEC_CO_TRY(guard_->Check());
  if (!message && message.error().code == Code::kUnavailable) DSEC_CO_TRY(co_await Diagnose());
  co_return message;
}

Task<std::optional<Message>> Link::Await(double seconds) {
  constexpr double kLookEvery = 2;
  const auto clock = [this] { return SteadyTime() - (freezes_ ? TimePaused(sandbox_) : 0); };
  const bool watched = caller_gone_ != nullptr && *caller_gone_;
  const double deadline = clock() + seconds;
  while (true) {
    const double left = std::max(deadline - clock(), Paused(sandbox_) ? kLookEvery : 0);
    const double wait = watched ? std::min(left, kLookEvery) : left;
    DSEC_CO_LET(auto message, co_await Listen(wait, wait == left));
    if (message || clock() >= deadline) co_return message;
    // Or a dead trainer's requests would keep their turns for as long as its job is paused.
    if (watched && Paused(sandbox_) && (*caller_gone_)()) {
      co_return Fail(Code::kStillRunning, "the caller left while the sandbox was paused");
    }
  }
}

// Succeeds if there is no better explanation than the hang-up itself.
Task<> Link::Diagnose() {
  DSEC_CO_LET(const auto probe, co_await Connect(sandbox_, false));
  const Message status(Kind::kStatus);
  DSEC_CO_TRY(co_await probe->Send(status));
  const auto answer = co_await probe->Read(kGuestPatience);
  if (!answer || !Alive(sandbox_)) co_return Lose(sandbox_);
  if (!*answer) co_return Silent(kGuestPatience);
  if (!in_child_) co_return Ok();
  if ((*answer)->Has(Tag::kKilledByHost)) co_return KilledByHost();
  co_return Fail(
      Code::kSandboxBroken,
      "the file operation was killed inside the sandbox, by a signal or its memory limit");
}

Task<Message> Link::Receive(double seconds) {
  DSEC_CO_LET(std::optional<Message> message, co_await Await(seconds));
  if (!message) co_return Silent(seconds);
  if (!message->Is(Kind::kError)) co_return std::move(*message);
  co_return Blame(sandbox_.host, wire::DecodeError(*message));
}

Task<> Link::Upload(ByteSource& source, double seconds) {
  wire::MakeRoomForData(socket_.Descriptor());
  for (bool listening = true; listening;) {
    DSEC_CO_LET(const std::string bytes, co_await source.Read());
    if (bytes.empty()) {
      const Message end(Kind::kOk);
      DSEC_CO_TRY(co_await Send(end));
      break;
    }
    for (size_t at = 0; listening && at < bytes.size(); at += wire::kChunkSize) {
      const std::string_view piece = std::string_view(bytes).substr(at, wire::kChunkSize);
      const std::string head = wire::DataHead(piece.size());
      DSEC_CO_TRY(co_await Write(head));
      DSEC_CO_LET(listening, co_await Write(piece));
    }
  }
  DSEC_CO_TRY(co_await Receive(seconds));
  co_return Ok();
}

Task<Socket> Link::GoPlain() {
  const Message go(Kind::kOk);
  DSEC_CO_TRY(co_await Send(go));
  DSEC_CO_TRY(co_await TakeAcknowledgement(socket_, go.Bytes().size()));
  co_return std::move(socket_);
}

Failure Silent(double seconds) {
  return Fail(Code::kStalled,
              fmt::format("the sandbox's guest said nothing for {:.0f} s", seconds));
}

Failure Unexpected() {
  return Fail(Code::kInternal, "the sandbox's guest gave an impossible answer");
}

Failure KilledByHost() {
  return Fail(Code::kNodeExhausted,
              "the node ran out of memory and killed a process of this sandbox, which was within "
              "its limit");
}

Failure Blame(Host& host, Error error) {
  if (Describe(error.code).fault != Fault::kWorkload) return Fail(std::move(error));
  const Result<> shared = host.backend.CheckShared();
  return shared ? Fail(std::move(error)) : Fail(shared.error());
}

Task<const StringMap*> SecretsOf(Sandbox& sandbox) {
  StringMap secrets;
  if (!sandbox.secrets && !sandbox.record.info.secret_names.empty()) {
    const Message request(Kind::kStatus);
    DSEC_CO_LET(const Message status, co_await Link::Ask(sandbox, request));
    for (const std::string& entry : status.Texts(Tag::kSecret)) {
      const size_t equals = entry.find('=');
      secrets[entry.substr(0, equals)] = entry.substr(equals + 1);
    }
  }
  if (!sandbox.secrets) sandbox.secrets = std::move(secrets);
  co_return &*sandbox.secrets;
}

void AddVariables(Message& message, Tag tag, const StringMap& variables) {
  for (const auto& [name, value] : variables) message.Add(tag, fmt::format("{}={}", name, value));
}

}  // namespace dsec::node
