#pragma once

#include <functional>

#include "machine/monitor/qemu.h"
#include "machine/mux.h"
#include "machine/protocol.h"

namespace dsec::machine {

// A machine's life: its boots, its stops, and its end.
class Machine {
 public:
  // `on_reset` is told when a guest that was ready has gone with the rest of the system.
  Machine(guest::Sandbox& jail, const Message& order, std::vector<Fd> fds,
          std::function<void()> on_reset)
      : jail_(jail),
        order_(order),
        qemu_(jail, order, std::move(fds)),
        on_reset_(std::move(on_reset)) {}

  // These block. They fail if QEMU does, and then the sandbox is lost.
  Result<> Start();
  // With `flush`, the disk is whole if the guest cooperates.
  Result<> Stop(bool flush);
  Result<> Continue();
  // Takes in what QEMU and the agent have said.
  Result<> Listen();

  // Both are for one that is stopped, and block.
  Result<> Save();
  Result<> Hibernate();

  void Watch(guest::Poller& poller);

  bool Ready() const { return ready_ && !wreck_; }
  bool Stopped() const { return stopped_; }
  // After Stop: whether its agent answered, if it has one.
  bool Quiet() const { return quiet_; }
  // Whether anything of the workload's has run or been read. Until then a failure is the
  // platform's.
  bool Tainted() const;
  bool HasHadAgent() const { return had_agent_; }
  // Why it can run no more commands.
  const std::optional<Error>& Wreck() const { return wreck_; }
  // `what`, and the end of the console.
  Error Describe(Code code, const std::string& what);
  Mux& Line() { return mux_; }
  Qemu& Hardware() { return qemu_; }

 private:
  void Handle(const Message& frame);
  void Handle(const Qmp::Event& event);
  void Count(const Message& hits);
  void Reset();
  void Wake(bool fresh);
  void Break(const std::string& what);

  guest::Sandbox& jail_;
  const Message& order_;
  Qemu qemu_;
  Mux mux_;
  std::function<void()> on_reset_;
  std::optional<Error> wreck_;
  Hits hits_{};
  Fd hits_file_;
  int64_t suspensions_ = 0;
  bool has_agent_ = false;
  bool had_agent_ = false;
  bool awake_ = false;  // The agent has been heard from.
  bool ready_ = false;
  bool was_ready_ = false;
  bool stopped_ = false;
  bool quiet_ = false;  // Nothing is on the line, so a new QEMU can take it over.
};

}  // namespace dsec::machine
