#pragma once

#include <memory>
#include <optional>
#include <string>

#include "cluster/records.h"
#include "cluster/report.h"
#include "http/client.h"

namespace dsec::cluster {

// A node as another process knows it, and the way to it.
//
// A command may be silent for hours, so silence proves nothing about one request. While any
// request waits, the node is asked for its report, and they all fail once it gives none.
class Peer : public std::enable_shared_from_this<Peer> {
 public:
  // Requests fail after `patience` seconds in which the node has answered nothing.
  Peer(Loop& loop, std::shared_ptr<const http::Tls> tls, double patience)
      : loop_(loop), tls_(std::move(tls)), patience_(patience) {}

  const Member& GetMember() const { return member_; }
  const std::string& Name() const { return member_.name; }
  void SetMember(const Member& member);

  // If this fails, the node has been sent nothing.
  Task<http::Client::Loan> Connect(double patience = kForever);
  // For a request that begins now. This must outlive the result.
  http::Patience Vigil(double patience = kForever);
  void NoteAnswer();
  // What a caller is told of a failure on the way.
  Failure Unreachable(const Error& error) const;

  // An error in the answer is left there.
  Task<Message> Ask(http::Trip& trip, std::string_view path, const Message& question);
  // On any connection. An error in the answer is a failure.
  Task<Message> Ask(std::string_view path, const Message& question);

  // Brings `standing` up to date, or makes the node suspect.
  Task<> Probe();
  void ProbeSoon();
  // It failed to answer, and has not answered since.
  bool IsSuspect() const { return suspect_; }
  void Acquit() { suspect_ = false; }
  // Both are on the steady clock.
  double HeardAt() const { return heard_at_; }
  double FailedAt() const { return failed_at_; }
  void Trim(size_t most_idle);

  Standing standing;
  int64_t epoch = 0;  // Of its own view, when it was last probed.
  bool leased = false;
  double leased_at = 0;  // When it was last not known to lack a lease.
  int64_t creating = 0;  // This process's requests in flight, like the next.
  int64_t working = 0;

 private:
  void NoteFailure();
  static Task<> ProbeOnce(std::shared_ptr<Peer> peer);
  Task<Message> Converse(http::Trip& trip, std::string_view path, const Message& question,
                         const http::Patience& patience);

  Loop& loop_;
  std::shared_ptr<const http::Tls> tls_;
  double patience_;
  Member member_;
  std::optional<http::Client> client_;
  double heard_at_ = 0;
  double failed_at_ = 0;
  bool suspect_ = false;
  bool probing_ = false;
};
using Peers = std::vector<std::shared_ptr<Peer>>;

// Why a lost node's sandboxes are lost.
std::string LossOf(std::string_view node);

// Counts one in `count` for as long as it is held.
using Tally = std::unique_ptr<int64_t, void (*)(int64_t*)>;
inline Tally CountIn(int64_t& count) {
  return {&++count, [](int64_t* counted) { --*counted; }};
}

}  // namespace dsec::cluster
