#include "machine/monitor/conversation.h"

#include <csignal>

namespace dsec::machine {
namespace {

using guest::kNever;
using wire::Kind;
using wire::Tag;

// All are shorter than the node's own, whose end is always the platform's fault.
constexpr double kPromptly = 100;
constexpr double kAfterTimeout = 60;
constexpr double kForFiles = 1700;

}  // namespace

Conversation::Conversation(Context& context, std::shared_ptr<guest::Connection> node,
                           const Message& request)
    : context_(context),
      node_(node ? std::move(node) : std::make_shared<guest::Connection>(Fd())),
      request_(request.Without(Tag::kCpu)),  // The host's CPUs mean nothing inside.
      id_(request_.Text(Tag::kId)),
      check_(request_, context.max_output),
      asked_(context.meter.Read()),
      heard_at_(asked_.time),
      own_(!node_->Open()) {}

void Conversation::Begin(Mux& mux) {
  begun_ = true;
  const bool follows = request_.Is(Kind::kWait) || request_.Is(Kind::kAttach);
  if ((follows || request_.Is(Kind::kStart)) && context_.runs.Lost(id_)) {
    // Nobody saw whether it had ended by itself before.
    if (!follows && request_.Has(Tag::kBackground)) return Interrupt();
    return Refuse({Code::kSandboxBroken, "the machine restarted, and lost the process's result"});
  }
  if (request_.Is(Kind::kStart)) context_.runs.Begin(request_);
  channel_ = mux.Open("");
  channel_->Write(request_.Bytes());
}

void Conversation::Say(const Message& answer, bool last) {
  answered_ = last;
  if (!request_.Is(Kind::kStatus)) return node_->Send(answer);
  node_->Send(Message(context_.status).AddFlag(Tag::kBusy, answer.Has(Tag::kBusy)));
}

void Conversation::Refuse(const Error& error) {
  channel_.reset();
  const bool may_have_run = request_.Is(Kind::kStart) && context_.runs.Knows(id_);
  if (!answered_) Say(wire::Encode(error).AddFlag(Tag::kBusy, may_have_run), true);
}

void Conversation::Interrupt() {
  const Kind kind = request_.Kind<Kind>();
  if (answered_ || (kind != Kind::kStart && kind != Kind::kWait && kind != Kind::kAttach)) {
    return Refuse({Code::kSandboxBroken, "the machine restarted meanwhile"});
  }
  channel_.reset();
  const Message ended = Message(Kind::kProcess).Add(Tag::kId, id_);
  if (request_.Has(Tag::kBackground)) return Say(ended, true);
  if (!check_.Opened()) Say(kind == Kind::kWait ? ended : Message(Kind::kOk), false);
  Message killed(Kind::kResult);
  killed.AddInt(Tag::kNumber, SIGKILL).AddFlag(Tag::kShellExited, request_.Has(Tag::kShell));
  Say(context_.runs.Complete(id_, killed.AddInt(Tag::kDuration, INT64_MAX)), true);
}

void Conversation::Forward() {
  while (begun_ && !(channel_ && channel_->Congested())) {
    const std::optional<Message> message = node_->Next();
    if (!message) return;
    if (message->Is(Kind::kRelease)) context_.runs.Forget(id_, false);
    if (channel_) channel_->Write(message->Bytes());
    heard_at_ = context_.meter.Now();
  }
}

Result<> Conversation::Listen() {
  while (channel_ && !answered_) {
    if (node_->Backlogged()) {
      heard_at_ = context_.meter.Now();
      return {};
    }
    const Result<std::optional<Message>> next = reader_.Next();
    if (!next) return Fail(Code::kSandboxBroken, "the machine's guest gave a malformed answer");
    const std::optional<Message>& message = *next;
    if (message) {
      DSEC_LET(Message answer, check_.Admit(*message));
      if (answer.Is(Kind::kResult)) answer = context_.runs.Complete(id_, answer);
      const bool refused =
          answer.Is(Kind::kError) && wire::DecodeError(answer).code != Code::kConflict;
      if (refused && request_.Is(Kind::kStart)) context_.runs.Forget(id_, true);
      Say(answer, check_.Complete());
      heard_at_ = context_.meter.Now();
    } else if (const std::string_view bytes = channel_->Unread(); !bytes.empty()) {
      reader_.Feed(bytes);
      channel_->Consume(bytes.size());
    } else if (channel_->PeerEnded() || channel_->PeerClosed()) {
      if (wire::IsFileOperation(request_)) {
        return Fail(Code::kSandboxBroken, "the file operation was killed inside the machine");
      }
      // The guest itself is ending. A restart or a panic follows, and says what became of this.
      channel_.reset();
      heard_at_ = context_.meter.Now();
    } else {
      return {};
    }
  }
  return {};
}

// Until when, on the meter's clock.
double Conversation::Patience() const {
  const Kind kind = request_.Kind<Kind>();
  // Commands must never run without the configuration, however late the agent comes.
  if (own_ && !begun_) return kNever;
  if (!channel_) return heard_at_ + kPromptly;
  if (kind == Kind::kInput || (kind == Kind::kWatch && check_.Opened())) return kNever;
  if (wire::IsFileOperation(request_)) return heard_at_ + kForFiles;
  const bool awaits_end =
      kind == Kind::kAttach ||
      (!check_.Underway() &&
       (kind == Kind::kWait || (kind == Kind::kStart && !request_.Has(Tag::kBackground))));
  if (!awaits_end || !check_.Opened()) return heard_at_ + kPromptly;
  return std::max(context_.runs.Deadline(id_), heard_at_) + kAfterTimeout;
}

void Conversation::TimeOut() {
  if (context_.runs.StallSince(asked_) > context_.max_stall_share) {
    return Refuse({Code::kStalled, "the machine did not answer in time, on a crowded node"});
  }
  if (!begun_ && excuse_ != nullptr) return Refuse(*excuse_);
  Refuse({Code::kSandboxBroken, "the machine's guest did not answer in time"});
}

void Conversation::Advance(guest::Poller& poller) {
  Forward();
  if (const Result<> heard = Listen(); !heard) Refuse(heard.error());
  if (!answered_ && context_.meter.Now() >= Patience()) TimeOut();
  // Hanging up stops the node from sending the rest of a stream. Only a kStart has more to come.
  const bool over = answered_ && !node_->Backlogged() && (!begun_ || !request_.Is(Kind::kStart));
  done_ = over || (!own_ && !node_->Open());
  if (done_) return;
  node_->Watch(poller, begun_ && !(channel_ && channel_->Congested()));
  if (!answered_) poller.WakeAt(context_.meter.SteadyTimeAt(Patience()));
}

}  // namespace dsec::machine
