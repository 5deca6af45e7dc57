#pragma once

#include <memory>

#include "guest/launch.h"
#include "guest/run.h"
#include "guest/streams.h"

namespace dsec::guest {

// How often to look whether killed processes are gone. The kernel's own notice can take 10 ms.
inline constexpr double kKillPoll = 0.001;

// A command with streams of its own: a foreground one, a background one or a terminal.
class Process {
 public:
  static Result<std::shared_ptr<Process>> Start(Sandbox& sandbox, const Message& request,
                                                std::shared_ptr<Run> run);

  void OnExit(pid_t pid, int status) { child_->OnExit(pid, status); }
  void ResumeLaunch() const { child_->ResumeLaunch(); }
  // Acts on what has happened, then says what to wait for.
  void Advance(Poller& poller);
  // It has ended, and nothing holds its streams any more.
  bool Done() const { return !run_ && !taps_[0].Open() && !taps_[1].Open(); }

  const Feed& Input() const { return input_; }
  // Some is on its way, so from now on the lack of it holds the command up.
  void ExpectInput() { fed_ = true; }
  void Give(std::string_view bytes);
  void EndInput();
  void Signal(int signal);
  Result<> Resize(const Message& request);
  const std::shared_ptr<Group>& Tree() const { return child_->SharedTree(); }

 private:
  Process(Sandbox& sandbox, std::shared_ptr<Run> run) : sandbox_(sandbox), run_(std::move(run)) {}

  // Both return the child's ends.
  Result<std::vector<Fd>> OpenPipes(const Message& request);
  Result<std::vector<Fd>> OpenTerminal(const Message& request);
  void Finish();
  void NoteHunger();

  Sandbox& sandbox_;
  std::shared_ptr<Run> run_;  // Until it has finished.
  std::unique_ptr<Child> child_;
  Feed input_;
  std::array<Tap, 2> taps_;
  Meter::Reading start_;
  double deadline_ = kNever;
  bool timed_out_ = false;
  bool killed_ = false;
  bool fed_ = false;
};

}  // namespace dsec::guest
