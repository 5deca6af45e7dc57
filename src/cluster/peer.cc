#include "cluster/peer.h"

#include <fmt/format.h>

#include "base/clock.h"
#include "cluster/protocol.h"

namespace dsec::cluster {
namespace {

constexpr double kProbePatience = 2;

}  // namespace

std::string LossOf(std::string_view node) {
  return fmt::format("its node, {}, was out of reach for longer than cluster.lost_after", node);
}

void Peer::SetMember(const Member& member) {
  if (!client_ || member.address != member_.address) {
    client_.emplace(loop_, http::Origin{member.address, tls_, member.name});
  }
  if (member.since != member_.since) {
    leased_at = SteadyTime();
    suspect_ = false;
  }
  member_ = member;
}

Failure Peer::Unreachable(const Error& error) const {
  const bool handshake = error.system_error == EPROTO && heard_at_ == 0;
  return Fail(Code::kUnavailable,
              fmt::format("node {} does not answer at {}: {}{}", Name(), member_.address,
                          error.message, handshake ? "; has it the same secret?" : ""));
}

Task<http::Client::Loan> Peer::Connect(double patience) {
  if (!client_ || member_.lost) co_return Fail(Code::kUnavailable, "node " + Name() + " is lost");
  const double seconds = std::min({patience, patience_, suspect_ ? kProbePatience : kForever});
  Result<http::Client::Loan> trip = co_await client_->Connect(seconds);
  if (trip) co_return trip;
  NoteFailure();
  co_return Unreachable(trip.error());
}

http::Patience Peer::Vigil(double patience) {
  patience = std::min(patience, patience_);
  const double period = std::min(patience / 4, 1.0);
  // Silence counts from the first look: time in which this process did not run says nothing.
  const auto check = [this, patience, period, since = kForever]() mutable -> Result<> {
    const double now = SteadyTime();
    if (member_.lost) return Fail(Code::kUnavailable, "it is lost");
    if (now - heard_at_ < period) return {};
    if (since == kForever || since < heard_at_) since = now;
    ProbeSoon();
    if (now - since + period < patience) return {};
    return Fail(Code::kUnavailable, fmt::format("it has been silent for {:.3g} s", patience));
  };
  return {period, check};
}

void Peer::NoteFailure() {
  failed_at_ = SteadyTime();
  suspect_ = true;
}

void Peer::NoteAnswer() {
  heard_at_ = SteadyTime();
  suspect_ = false;
}

Task<Message> Peer::Converse(http::Trip& trip, std::string_view path, const Message& question,
                             const http::Patience& patience) {
  std::string head = trip.Begin("POST", path);
  Result<std::string> text = co_await trip.Fetch(std::move(head), question.Bytes(), patience);
  if (!text) co_return Unreachable(text.error());
  NoteAnswer();
  if (trip.Head().status == 200) co_return Message::Parse(std::move(*text));
  co_return Fail(Code::kOverloaded, fmt::format("node {} refused: {:.300}", Name(), *text));
}

Task<Message> Peer::Ask(http::Trip& trip, std::string_view path, const Message& question) {
  const http::Patience patience = Vigil();
  co_return co_await Converse(trip, path, question, patience);
}

Task<Message> Peer::Ask(std::string_view path, const Message& question) {
  DSEC_CO_LET(const http::Client::Loan trip, co_await Connect());
  DSEC_CO_LET(Message answer, co_await Ask(*trip, path, question));
  DSEC_CO_TRY(ErrorIn(answer));
  co_return answer;
}

Task<> Peer::Probe() {
  const http::Patience patience{kProbePatience};
  Message question(Kind::kReport);
  if (member_.pending) question.AddInt(Tag::kEpoch, member_.since);
  DSEC_CO_LET(const http::Client::Loan trip, co_await Connect(kProbePatience));
  const Result<Message> report = co_await Converse(*trip, kPromptPath, question, patience);
  if (!report) {
    NoteFailure();
    co_return Fail(report.error());
  }
  epoch = report->Int(Tag::kEpoch);
  standing.Update(*report);
  co_return Ok();
}

Task<> Peer::ProbeOnce(std::shared_ptr<Peer> peer) {
  std::ignore = co_await peer->Probe();  // It is suspect now.
  peer->probing_ = false;
  co_return Ok();
}

void Peer::ProbeSoon() {
  if (!std::exchange(probing_, true)) loop_.Start("probe a node", ProbeOnce(shared_from_this()));
}

void Peer::Trim(size_t most_idle) {
  constexpr double kLongestIdle = 30;
  if (client_) client_->Trim(most_idle, kLongestIdle);
}

}  // namespace dsec::cluster
