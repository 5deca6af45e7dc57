#include "cli/top/live.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <csignal>
#include <thread>

#include "base/clock.h"
#include "base/fd.h"
#include "cli/process/signals.h"

namespace dsec::cli::top {
namespace {

// Takes snapshots on a thread, so that keys work while the server is silent.
class Fetcher {
 public:
  Fetcher(Client& client, Fd done) : client_(client), done_(std::move(done)) {}
  Fetcher(const Fetcher&) = delete;
  Fetcher& operator=(const Fetcher&) = delete;
  ~Fetcher() { Interrupt(0); }

  bool Busy() const { return thread_.joinable(); }
  int Done() const { return done_.Get(); }

  void Start(const Panel& panel) {
    thread_ = std::jthread([this, question = panel.Asked(), lead = panel.Shown().lead] {
      BlockSignalsInThisThread();
      taken_ = TakeSnapshot(client_, question, lead);
      eventfd_write(done_.Get(), 1);
    });
  }

  Result<Snapshot> Finish() {
    eventfd_t count = 0;
    eventfd_read(done_.Get(), &count);
    thread_.join();
    return std::move(taken_);
  }

 private:
  Client& client_;
  Fd done_;
  Result<Snapshot> taken_;
  std::jthread thread_;
};

}  // namespace

Result<int> Watch(Client& client, Panel panel, double interval) {
  DSEC_LET(const int interrupts, CatchInterrupts());
  DSEC_LET(const int resizes, CatchResizes());
  DSEC_LET(Fd done, SysFd(eventfd(0, EFD_CLOEXEC), "make an eventfd"));
  Fetcher fetcher(client, std::move(done));
  const Screen screen;
  std::array<pollfd, 4> events = {{{interrupts, POLLIN},
                                   {resizes, POLLIN},
                                   {fetcher.Done(), POLLIN},
                                   {isatty(STDIN_FILENO) != 0 ? STDIN_FILENO : -1, POLLIN}}};
  auto& [interrupted, resized, fetched, pressed] = events;
  for (double due = SteadyTime() + interval; Interruption() == 0;) {
    if (!fetcher.Busy() && SteadyTime() >= due) {
      fetcher.Start(panel);
      due = SteadyTime() + interval;
    }
    const Result<> drawn = screen.Draw(panel.Lay(screen.Height()));
    if (Interruption() == 0) DSEC_TRY(drawn);
    const auto wait_ms = static_cast<int>(std::ceil(std::max(due - SteadyTime(), 0.0) * 1000));
    const int ready = poll(events.data(), events.size(), fetcher.Busy() ? -1 : wait_ms);
    DSEC_TRY(Sys(ready < 0 && errno != EINTR ? -1 : 0, "poll"));
    if (ready <= 0) continue;
    if (eventfd_t count = 0; resized.revents != 0) eventfd_read(resizes, &count);
    if (fetched.revents != 0) {
      Result<Snapshot> next = fetcher.Finish();
      // Waiting does not bring back a key that has ended.
      if (!next && next.error().code == Code::kUnauthenticated) return Fail(next.error());
      panel.Update(std::move(next));
    }
    if (pressed.revents != 0) {
      std::array<char, 256> keys{};
      const ssize_t size = read(STDIN_FILENO, keys.data(), keys.size());
      if (size == 0 || (size < 0 && errno == EIO)) return StatusOfSignal(SIGHUP);
      const bool by_memory = panel.Asked().by_memory;
      if (size > 0 && !panel.Press({keys.data(), static_cast<size_t>(size)})) return 0;
      if (panel.Asked().by_memory != by_memory) due = 0;
    }
  }
  return StatusOfSignal(Interruption());
}

}  // namespace dsec::cli::top
