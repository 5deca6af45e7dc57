#pragma once

#include <deque>
#include <memory>
#include <optional>

#include "guest/launch.h"
#include "guest/run.h"
#include "guest/streams.h"

namespace dsec::guest {

// A shell that keeps its state from one command to the next.
//
// A command's text goes into a memory file that the shell sources, so no quoting or unfinished
// syntax can swallow what follows. Its status comes back on a pipe of its own, so nothing that it
// prints can be taken for the end.
class Shell {
 public:
  // Answers the kOpenShell on `opener` once the shell has started.
  Shell(Sandbox& sandbox, Message request, std::shared_ptr<Connection> opener);

  // Answers a repeated kOpenShell.
  void Reopen(const Message& request, const std::shared_ptr<Connection>& opener);
  void Enqueue(const Message& request, std::shared_ptr<Run> run);
  // Kills the shell and its jobs, and answers once they are gone.
  void Close(const std::shared_ptr<Connection>& closer);

  void OnExit(pid_t pid, int status);
  void ResumeLaunch() const;
  void Advance(Poller& poller);
  bool Closed() const { return closing_; }
  bool Done() const { return closing_ && !child_ && trees_.empty(); }

 private:
  struct Turn {
    Message request;
    std::shared_ptr<Run> run;
    std::optional<Meter::Reading> waiting_since;  // For the shell to start.
  };
  struct Current {
    std::shared_ptr<Run> run;
    std::string nonce;
    Meter::Reading start;
    double earlier_cpu_time = 0;
    std::vector<pid_t> earlier_jobs;
    double deadline = kNever;
    bool timed_out = false;
    std::optional<int> status;
  };

  Result<> Launch();
  void Greet();
  void AwaitLaunch(Turn& turn, Poller& poller);
  Result<> Begin(const Turn& turn);
  void ReadStatus();
  // True once the command has ended.
  bool Supervise(Current& current, Poller& poller);
  // True if there was nothing left to kill.
  bool KillCommand(const Current& current);
  void Finish(const Current& current);
  void Retire();
  void Refuse(const Error& error);

  Sandbox& sandbox_;
  Message request_;
  std::vector<std::shared_ptr<Connection>> openers_;
  std::vector<std::shared_ptr<Connection>> closers_;
  bool opened_ = false;
  bool closing_ = false;

  std::unique_ptr<Child> child_;  // Null between an exit and the next command.
  bool greeted_ = false;
  // It was started for a command, and answers that even if it dies at once, or it would be
  // restarted for ever.
  bool owes_answer_ = false;
  bool exit_untold_ = false;  // A shell has exited, and no result has said so.
  Feed control_;
  Fd script_;
  Fd status_;
  std::string status_text_;
  int last_status_ = 0;
  std::array<Tap, 2> taps_;

  std::deque<Turn> queue_;
  std::optional<Current> current_;

  // What shells that have exited left in the background.
  std::vector<std::shared_ptr<Group>> trees_;
  std::vector<Tap> old_taps_;
};

}  // namespace dsec::guest
