#pragma once

#include "base/sha256.h"
#include "model/byte_source.h"
#include "node/sandbox.h"

// Puts operations, and the streams that go with them, in a sandbox's journal.
namespace dsec::node {

// One operation that the node itself carries out. The sandbox must outlive it.
class Recording {
 public:
  // A `change` is refused if it cannot be recorded. Others go ahead, so that a sandbox whose
  // journal or node is full can still be read and calmed.
  static Task<Recording> Begin(Sandbox& box, const Operation& operation, bool change,
                               const Journal::Claim& claim);

  // Records how it ended. A failure frees its key, unless the work may have been done.
  template <typename T>
  boost::asio::awaitable<void> End(const Result<T>& outcome, Answer answer) {
    return Conclude(outcome ? std::nullopt : std::optional(outcome.error()), std::move(answer));
  }
  boost::asio::awaitable<void> End(const Result<>& outcome) { return End(outcome, Done()); }
  // For one that is known by a key or a digest only once it has ended.
  void SetClaim(Journal::Claim claim) { claim_ = std::move(claim); }

  int64_t Seq() const { return seq_; }
  const StringMap& Secrets() const { return *secrets_; }

 private:
  boost::asio::awaitable<void> Conclude(std::optional<Error> error, Answer answer);

  Sandbox* box_ = nullptr;
  const StringMap* secrets_ = nullptr;
  int64_t seq_ = Journal::kUnlisted;
  Journal::Claim claim_;
};

// For an operation that only the journal remembers, with the turn for its key. True if it has been
// done, with the digest `whole`. Fails if it began and its outcome is unknown.
Task<bool> WasDone(Sandbox& box, Journal::Claim claim, std::string whole);

// Passes a stream on, and copies it to the journal as an operation's content if it is no longer
// than node.journal_file_mb.
class RecordedContent : public ByteSource {
 public:
  RecordedContent(Sandbox& box, int64_t seq, const StringMap& secrets, ByteSource& source)
      : box_(box), seq_(seq), secrets_(secrets), source_(source) {}

  Task<std::string> Read() override;

 private:
  boost::asio::awaitable<void> Store(bool last);

  Sandbox& box_;
  int64_t seq_;
  const StringMap& secrets_;
  ByteSource& source_;
  std::string unstored_;
  int64_t size_ = 0;
  bool kept_ = true;
  bool ended_ = false;
};

// Passes a stream on, and hashes it, so that a repeat can be told from a clash.
class HashedSource : public ByteSource {
 public:
  explicit HashedSource(ByteSource& source) : source_(source) {}

  // Whether it has any bytes. Before all else, if at all.
  Task<bool> Any();
  Task<std::string> Read() override;
  Task<> Drain();
  // Reads what is left, and hashes `request` with it. Once.
  Task<std::string> DigestWith(std::string request);

 private:
  ByteSource& source_;
  Sha256 hash_;
  std::string first_;
  bool ended_ = false;
};

}  // namespace dsec::node
