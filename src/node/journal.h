#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>

#include "base/json_writer.h"
#include "base/loop.h"
#include "base/message.h"
#include "model/command.h"

namespace dsec::node {

// How an operation ended.
struct Answer {
  Message last;  // The guest's kResult, kProcess or kError; a verdict; or one of Done.
  std::array<std::string, 2> output;
};

// For an operation whose result is JSON already: a kOk with it as kText.
Answer Done(const Json& result);
Answer Done();

// What was asked, with no secret's value in it.
struct Operation {
  std::string op;
  std::string op_id;
  Json request;
};

// A sandbox's operations in order of beginning, in a file outside it, and their answers by key. It
// survives a crash of the server and is not synced, since the sandbox survives no more than that.
class Journal {
 public:
  // Under which a repeat finds an operation. The digest tells a repeat from a clash.
  struct Claim {
    std::string key;  // Empty for none.
    std::string digest;
  };
  // What a resume leaves if it cannot store the sandbox's record.
  enum class Mark : uint8_t { kNone, kResumed, kResumedBeforeDeadline };
  // The place of an operation that has none.
  static constexpr int64_t kUnlisted = 0;

  Journal(std::string path, int64_t limit, Workers& workers)
      : path_(std::move(path)), limit_(limit), workers_(workers) {}

  // Reads what an earlier server stored. Needed once before the questions below.
  Task<> Load();
  // For a new sandbox, in place of Load. Until StartListing, operations are unlisted and the file
  // is at `draft`, where a later server can tell it from that of an ended sandbox.
  Result<> StartEmpty(std::string draft);
  // To be repeated if it fails.
  Result<> StartListing();
  // Nothing more is written.
  void Close() { closed_ = true; }

  // It outlives the server, and can be set on a full disk. It needs a file with entries.
  Result<> SetMark(Mark mark) const;
  Mark ReadMark() const;

  bool Has(const std::string& key) const { return endings_.contains(key); }
  // The digest of one that has begun and has no answer.
  std::optional<std::string> Pending(const std::string& key) const;
  int64_t SeqOf(const std::string& key) const { return endings_.at(key).seq; }
  Result<> CheckRoom() const;
  const std::string& Path() const { return path_; }
  // Those before it were begun by an earlier server.
  int64_t FirstOwnSeq() const { return first_own_seq_; }

  // Of a key that it has. Fails if `digest` is given and is not the stored request's, and as
  // kResultExpired if the output holds a secret that `secrets` lacks.
  Task<Answer> Read(std::string key, std::optional<std::string> digest, const StringMap& secrets);

  // Returns its place, which is that of the first try if the key is known.
  Task<int64_t> Begin(const Operation& operation, Claim claim);
  // The next part of what it was given; with the last comes the `whole_size`. False if there was no
  // room, and then the content is not kept. No secret may straddle two parts.
  Task<bool> AddContent(int64_t seq, std::optional<std::string> part,
                        std::optional<int64_t> whole_size, const StringMap& secrets);
  // Does nothing if it has the key. Near the limit the output is left out, and reading it fails as
  // kResultExpired.
  Task<> Finish(int64_t seq, Claim claim, const Answer& answer, const StringMap& secrets);
  // Ends one that failed, and frees its key for another try.
  Task<> Withdraw(int64_t seq, std::string key, Error error, const StringMap& secrets);
  // For one that has happened whatever becomes of its entry. A failure is logged.
  boost::asio::awaitable<void> Note(const Operation& operation, std::string_view result = "null");

 private:
  struct Ending {
    int64_t offset = 0;
    int64_t seq = kUnlisted;
  };
  struct Beginning {
    int64_t seq = kUnlisted;
    std::string digest;
  };

  Result<> Scan();
  void Index(const Message& entry, int64_t offset);
  Task<Gate::Pass> TakeTurn();
  // With the turn. `outputs` are dropped if they would pass `share` of the limit; false then.
  Task<bool> Append(Message entry, std::span<const std::string> outputs, const StringMap& secrets,
                    double share);

  std::string path_;
  std::string final_path_;  // While path_ is a draft.
  int64_t limit_;
  Workers& workers_;
  Gate turn_{"the journal", 1, INT64_MAX};
  bool loaded_ = false;
  bool listing_ = true;
  bool closed_ = false;
  int64_t size_ = 0;
  int64_t next_seq_ = 1;  // The create is 0, and is in the sandbox's record.
  int64_t first_own_seq_ = 1;
  std::unordered_map<std::string, Ending> endings_;
  std::unordered_map<std::string, Beginning> pending_;
};

}  // namespace dsec::node
