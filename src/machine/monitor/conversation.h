#pragma once

#include "guest/connection.h"
#include "machine/monitor/answer_check.h"
#include "machine/monitor/runs.h"
#include "machine/mux.h"

namespace dsec::machine {

// One operation of the node's, on its way to the guest and back.
class Conversation {
 public:
  struct Context {
    Runs& runs;
    guest::Meter& meter;
    int64_t max_output = 0;
    double max_stall_share = 0;
    Message status{wire::Kind::kOk};  // What a kStatus gets, but for kBusy.
  };

  // Without a `node`, the answer goes nowhere.
  Conversation(Context& context, std::shared_ptr<guest::Connection> node, const Message& request);

  // It waits until then.
  void Begin(Mux& mux);
  bool Begun() const { return begun_; }
  void Advance(guest::Poller& poller);

  void Refuse(const Error& error);
  // For the end of the machine's guest, and with it of all commands.
  void Interrupt();
  // What it is told if its time runs out before it has begun.
  void ExcuseWaitWith(const Error* excuse) { excuse_ = excuse; }

  const Message& Request() const { return request_; }
  bool Answered() const { return answered_; }
  bool Done() const { return done_; }

 private:
  void Forward();
  Result<> Listen();
  void Say(const Message& answer, bool last);
  double Patience() const;
  void TimeOut();

  Context& context_;
  std::shared_ptr<guest::Connection> node_;
  Message request_;
  std::string id_;
  AnswerCheck check_;
  std::shared_ptr<Channel> channel_;
  MessageReader reader_{2 * wire::kChunkSize};
  guest::Meter::Reading asked_;
  double heard_at_;  // When the guest last had a reason to be silent, on the meter's clock.
  const Error* excuse_ = nullptr;
  bool own_;
  bool begun_ = false;
  bool answered_ = false;
  bool done_ = false;
};

}  // namespace dsec::machine
