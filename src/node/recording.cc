#include "node/recording.h"

#include "base/log.h"
#include "base/text.h"
#include "node/link.h"
#include "node/masking.h"

namespace dsec::node {

Task<Recording> Recording::Begin(Sandbox& box, const Operation& operation, bool change,
                                 const Journal::Claim& claim) {
  Recording recording;
  recording.box_ = &box;
  recording.claim_ = claim;
  DSEC_CO_LET(recording.secrets_, co_await SecretsOf(box));
  const Result<int64_t> seq = co_await box.journal.Begin(operation, claim);
  if (change && !seq) co_return Fail(seq.error());
  recording.seq_ = seq.value_or(Journal::kUnlisted);
  if (change && recording.seq_ == Journal::kUnlisted) DSEC_CO_TRY(box.journal.CheckRoom());
  co_return recording;
}

boost::asio::awaitable<void> Recording::Conclude(std::optional<Error> error, Answer answer) {
  Journal& journal = box_->journal;
  Result<> stored;
  if (!error) {
    stored = co_await journal.Finish(seq_, claim_, answer, *secrets_);
  } else if (error->code != Code::kStalled || claim_.key.empty()) {
    stored = co_await journal.Withdraw(seq_, claim_.key, std::move(*error), *secrets_);
  }
  log::IfFailed("store a result", stored);
}

Task<bool> WasDone(Sandbox& box, Journal::Claim claim, std::string whole) {
  if (box.journal.Has(claim.key)) {
    const StringMap no_secrets;
    DSEC_CO_TRY(co_await box.journal.Read(claim.key, whole, no_secrets));
    co_return true;
  }
  const std::optional<std::string> pending = box.journal.Pending(claim.key);
  if (!pending) co_return false;
  if (*pending != claim.digest) co_return wire::Clash(claim.key);
  co_return Fail(Code::kOutcomeUnknown,
                 "the first try with this op_id was cut short, and may or may not have been done");
}

Task<std::string> RecordedContent::Read() {
  constexpr size_t kPart = 64 << 10;
  DSEC_CO_LET(std::string piece, co_await source_.Read());
  if (ended_ || seq_ == Journal::kUnlisted) co_return piece;
  ended_ = piece.empty();
  size_ += std::ssize(piece);
  kept_ = kept_ && size_ <= box_.host.settings.node.journal_file_mb << 20;
  if (kept_) unstored_ += piece;
  if (ended_ || (kept_ && unstored_.size() >= kPart)) co_await Store(ended_);
  co_return piece;
}

boost::asio::awaitable<void> RecordedContent::Store(bool last) {
  const size_t cut = last ? unstored_.size() : SafeCut(unstored_, secrets_);
  if (cut == 0 && !last) co_return;
  std::optional<std::string> part;
  if (kept_) part = unstored_.substr(0, cut);
  unstored_.erase(0, cut);
  const std::optional<int64_t> whole = last ? std::optional(size_) : std::nullopt;
  const Result<bool> stored =
      co_await box_.journal.AddContent(seq_, std::move(part), whole, secrets_);
  if (!stored) log::IfFailed("store an operation's content", Fail(stored.error()));
  kept_ = kept_ && stored.value_or(false);
}

Task<bool> HashedSource::Any() {
  DSEC_CO_LET(first_, co_await Read());
  co_return !first_.empty();
}

Task<std::string> HashedSource::Read() {
  if (!first_.empty() || ended_) co_return std::exchange(first_, {});
  DSEC_CO_LET(std::string piece, co_await source_.Read());
  hash_.Update(piece);
  ended_ = piece.empty();
  co_return piece;
}

Task<> HashedSource::Drain() {
  while (!ended_) DSEC_CO_TRY(co_await Read());
  co_return Ok();
}

Task<std::string> HashedSource::DigestWith(std::string request) {
  DSEC_CO_TRY(co_await Drain());
  hash_.Update(request);
  co_return Hex(hash_.Finish());
}

}  // namespace dsec::node
