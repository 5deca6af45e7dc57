#include "node/journal.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "node/journal_file.h"
#include "wire/protocol.h"

namespace dsec::node {
namespace {

using journal_file::Field;
using journal_file::Part;

// A write up to this size costs less than handing it to a thread.
constexpr size_t kInlineWrite = 128 << 10;
// Shares of the limit. The last tenth is for bare entries, so that loud commands cannot fill it.
constexpr double kForOutput = 0.9;
constexpr double kForContent = 0.5;
constexpr mode_t kJournalMode = 0600;
constexpr mode_t kResumedBit = S_IXUSR;
constexpr mode_t kBeforeDeadlineBit = S_ISVTX;

Message EntryOf(Part part, int64_t seq) {
  return Message(part).AddInt(Field::kSeq, seq).AddSeconds(Field::kTime, WallTime());
}

Result<Answer> AnswerAt(int file, int64_t offset, const Message& entry, const StringMap& secrets) {
  if (entry.Has(Field::kDropped)) {
    return Fail(Code::kResultExpired,
                "the command ran, but its output was not kept: the journal is at node.journal_mb");
  }
  DSEC_LET(Message last, Message::Parse(entry.Text(Field::kAnswer)));
  Answer answer{std::move(last)};
  DSEC_LET(auto outputs, journal_file::OutputsOf(file, offset, entry));
  for (size_t i = 0; i < std::min(outputs.size(), answer.output.size()); ++i) {
    auto& [text, masks] = outputs[i];
    if (!masks.empty() && secrets.empty()) {
      return Fail(Code::kResultExpired,
                  "the command ran, but its output held a secret, which went with the sandbox");
    }
    RestoreSecrets(text, masks, secrets);
    answer.output.at(i) = std::move(text);
  }
  return answer;
}

}  // namespace

Answer Done(const Json& result) {
  return {Message(wire::Kind::kOk).Add(wire::Tag::kText, result.text)};
}

Answer Done() { return Done({"null"}); }

void Journal::Index(const Message& entry, int64_t offset) {
  const int64_t seq = entry.Int(Field::kSeq);
  const std::string key = entry.Text(Field::kKey);
  next_seq_ = std::max(next_seq_, seq + 1);
  if (key.empty()) return;
  if (entry.Is(Part::kBeginning)) {
    pending_[key] = {seq, entry.Text(Field::kDigest)};
    return;
  }
  pending_.erase(key);
  if (!entry.Has(Field::kWithdrawn)) endings_[key] = {offset, seq};
}

Result<> Journal::Scan() {
  const auto file = OpenAt(AT_FDCWD, path_, O_RDWR);
  if (!file) return file.error().system_error == ENOENT ? Ok() : Fail(file.error());
  DSEC_LET(size_, journal_file::Scan(file->Get(), [this](const Message& entry, int64_t offset) {
             Index(entry, offset);
           }));
  first_own_seq_ = next_seq_;
  if (closed_) return {};
  DSEC_TRY(journal_file::Upgrade(file->Get()));
  // An entry that a crash cut short was never acted on or released, so nothing is lost with it.
  return Sys(ftruncate(file->Get(), size_), "truncate");
}

Task<Gate::Pass> Journal::TakeTurn() {
  DSEC_CO_LET(Gate::Pass pass, co_await turn_.Enter(kForever));
  if (loaded_) co_return pass;
  const auto scan = [this] { return Scan(); };
  const Result<> scanned = co_await workers_.Run(scan);
  if (!scanned) co_return Fail("read the sandbox's journal", scanned.error());
  loaded_ = true;
  co_return pass;
}

Task<> Journal::Load() {
  if (!loaded_) DSEC_CO_TRY(co_await TakeTurn());
  co_return Ok();
}

// An ended sandbox may have had the same id.
Result<> Journal::StartEmpty(std::string draft) {
  loaded_ = true;
  listing_ = false;
  final_path_ = std::exchange(path_, std::move(draft));
  if (unlink(final_path_.c_str()) == 0 || errno == ENOENT) return {};
  return SystemFailure("remove", final_path_);
}

Result<> Journal::StartListing() {
  listing_ = true;
  if (final_path_.empty()) return {};
  if (size_ > 0) DSEC_TRY(Sys(rename(path_.c_str(), final_path_.c_str()), "move", path_));
  path_ = std::exchange(final_path_, {});
  return {};
}

Result<> Journal::SetMark(Mark mark) const {
  mode_t mode = kJournalMode;
  if (mark != Mark::kNone) mode |= kResumedBit;
  if (mark == Mark::kResumedBeforeDeadline) mode |= kBeforeDeadlineBit;
  if (chmod(path_.c_str(), mode) == 0) return {};
  return mark == Mark::kNone && errno == ENOENT ? Ok() : SystemFailure("mark", path_);
}

Journal::Mark Journal::ReadMark() const {
  struct stat status{};
  if (stat(path_.c_str(), &status) != 0 || (status.st_mode & kResumedBit) == 0) return Mark::kNone;
  return (status.st_mode & kBeforeDeadlineBit) != 0 ? Mark::kResumedBeforeDeadline : Mark::kResumed;
}

std::optional<std::string> Journal::Pending(const std::string& key) const {
  const auto found = pending_.find(key);
  return found == pending_.end() ? std::nullopt : std::optional(found->second.digest);
}

Result<> Journal::CheckRoom() const {
  if (size_ < limit_ || closed_) return {};
  return Fail(Code::kLimitExceeded, "the sandbox's journal has reached node.journal_mb");
}

Task<Answer> Journal::Read(std::string key, std::optional<std::string> digest,
                           const StringMap& secrets) {
  const auto read = [&, offset = endings_.at(key).offset]() -> Result<Answer> {
    DSEC_LET(const Fd file, OpenAt(AT_FDCWD, path_, O_RDONLY));
    DSEC_LET(const Message entry, journal_file::EntryAt(file.Get(), offset));
    if (digest && entry.View(Field::kDigest) != *digest) return wire::Clash(key);
    return AnswerAt(file.Get(), offset, entry, secrets);
  };
  co_return co_await workers_.Run(read);
}

Task<bool> Journal::Append(Message entry, std::span<const std::string> outputs,
                           const StringMap& secrets, double share) {
  if (closed_) co_return false;
  const int64_t room = static_cast<int64_t>(static_cast<double>(limit_) * share) - size_;
  size_t size = entry.Bytes().size();
  for (const std::string& text : outputs) size += text.size();
  const auto write = [&]() -> Result<int64_t> {
    std::string bytes = journal_file::Encode(entry, outputs, secrets, room);
    if (size_ == 0) bytes.insert(0, journal_file::kHeader);
    const int flags = O_WRONLY | O_CREAT | (size_ == 0 && !final_path_.empty() ? O_TRUNC : 0);
    DSEC_LET(const Fd file, OpenAt(AT_FDCWD, path_, flags, kJournalMode));
    DSEC_TRY(Sys(lseek(file.Get(), size_, SEEK_SET), "seek in", path_));
    const Result<> written = WriteAll(file.Get(), bytes);
    if (written) return std::ssize(bytes);
    DSEC_TRY(Sys(ftruncate(file.Get(), size_), "truncate", path_));
    return Fail(Code::kNodeExhausted, "the journal cannot be written: " + written.error().message);
  };
  Result<int64_t> written;
  if (size <= kInlineWrite) {
    written = write();
  } else {
    written = co_await workers_.Run(write);
  }
  if (!written) co_return Fail(written.error());
  Index(entry, std::max(size_, std::ssize(journal_file::kHeader)));
  size_ += *written;
  co_return std::cmp_less_equal(size, room);
}

Task<int64_t> Journal::Begin(const Operation& operation, Claim claim) {
  DSEC_CO_LET(const Gate::Pass pass, co_await TakeTurn());
  if (Has(claim.key)) co_return SeqOf(claim.key);
  if (pending_.contains(claim.key)) co_return pending_[claim.key].seq;
  if (!listing_ || closed_ || size_ >= limit_) co_return kUnlisted;
  const int64_t seq = next_seq_;
  const bool fits =
      std::ssize(operation.request.text) < std::max<int64_t>((limit_ - size_) / 2, 4096);
  Message entry = EntryOf(Part::kBeginning, seq);
  entry.Add(Field::kOp, operation.op)
      .Add(Field::kOpId, operation.op_id)
      .Add(Field::kRequest, fits ? operation.request.text : R"({"too_large_to_keep":true})")
      .Add(Field::kKey, claim.key)
      .Add(Field::kDigest, claim.digest);
  const StringMap no_secrets;
  DSEC_CO_TRY(co_await Append(std::move(entry), {}, no_secrets, 1));
  co_return seq;
}

Task<bool> Journal::AddContent(int64_t seq, std::optional<std::string> part,
                               std::optional<int64_t> whole_size, const StringMap& secrets) {
  if (seq == kUnlisted) co_return false;
  DSEC_CO_LET(const Gate::Pass pass, co_await TakeTurn());
  Message entry(Part::kContent);
  entry.AddInt(Field::kSeq, seq).AddFlag(Field::kDropped, !part);
  if (whole_size) entry.AddInt(Field::kWholeSize, *whole_size);
  const std::span<const std::string> parts(part ? &*part : nullptr, part ? 1 : 0);
  co_return co_await Append(std::move(entry), parts, secrets, kForContent);
}

Task<> Journal::Finish(int64_t seq, Claim claim, const Answer& answer, const StringMap& secrets) {
  if (seq == kUnlisted && claim.key.empty()) co_return Ok();
  DSEC_CO_LET(const Gate::Pass pass, co_await TakeTurn());
  if (Has(claim.key)) co_return Ok();
  Message entry = EntryOf(Part::kEnding, seq);
  entry.Add(Field::kKey, claim.key)
      .Add(Field::kDigest, claim.digest)
      .Add(Field::kAnswer, answer.last.Bytes());
  DSEC_CO_TRY(co_await Append(std::move(entry), answer.output, secrets, kForOutput));
  co_return Ok();
}

Task<> Journal::Withdraw(int64_t seq, std::string key, Error error, const StringMap& secrets) {
  if (seq == kUnlisted) co_return Ok();
  DSEC_CO_LET(const Gate::Pass pass, co_await TakeTurn());
  // Another try that joined this one has ended it.
  if (!key.empty() && (!pending_.contains(key) || pending_[key].seq != seq)) co_return Ok();
  error.message = Masked(std::move(error.message), secrets);
  Message entry = EntryOf(Part::kEnding, seq);
  entry.Add(Field::kKey, key)
      .AddFlag(Field::kWithdrawn)
      .Add(Field::kAnswer, wire::Encode(error).Bytes());
  DSEC_CO_TRY(co_await Append(std::move(entry), {}, secrets, 1));
  co_return Ok();
}

boost::asio::awaitable<void> Journal::Note(const Operation& operation, std::string_view result) {
  const StringMap no_secrets;
  const Answer answer = Done({std::string(result)});
  const Claim none;
  const Result<int64_t> seq = co_await Begin(operation, none);
  Result<> noted = seq ? Ok() : Fail(seq.error());
  if (seq) noted = co_await Finish(*seq, none, answer, no_secrets);
  log::IfFailed("add to a journal", noted);
}

}  // namespace dsec::node
