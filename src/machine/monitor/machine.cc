#include "machine/monitor/machine.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>

#include <algorithm>

#include "base/clock.h"

namespace dsec::machine {

Result<> Machine::Start() {
  DSEC_LET(const Fd hits, SysFd(memfd_create("hits", MFD_CLOEXEC), "make a tally"));
  DSEC_LET(hits_file_, SysFd(dup3(hits.Get(), kHitsDescriptor, O_CLOEXEC), "place the tally"));
  DSEC_LET(Fd line, qemu_.Start());
  mux_.Attach(std::move(line));
  DSEC_TRY(qemu_.Continue());
  // A copy of a system of its own may have no agent yet. One that it has answers this like a start.
  if (!qemu_.Restored() || order_.Has(Order::kOwnSystem)) {
    mux_.AwaitSync();
    if (qemu_.Restored()) mux_.Send(Message(Frame::kRollCall));
    return {};
  }
  has_agent_ = had_agent_ = true;
  Wake(true);
  if (!order_.Has(Order::kLaunched)) mux_.Send(Message::Parse(order_.Text(Order::kLaunch)).value());
  return {};
}

// No two machines go on with the same random numbers, though they come from one snapshot.
void Machine::Wake(bool fresh) {
  std::string entropy(kEntropySize, '\0');
  if (getrandom(entropy.data(), entropy.size(), 0) != kEntropySize) std::abort();
  mux_.Send(Message(Frame::kWake)
                .AddSeconds(Part::kTime, WallTime())
                .Add(Part::kEntropy, entropy)
                .AddFlag(Part::kFresh, fresh));
}

Result<> Machine::Stop(bool flush) {
  if (stopped_) return {};
  quiet_ = !has_agent_ || wreck_.has_value();
  mux_.Hold(true);
  if (!quiet_) {
    mux_.Send(Message(Frame::kSuspend)
                  .AddInt(Part::kSerial, ++suspensions_)
                  .AddFlag(Part::kFlush, flush));
  }
  // Writing out all of a machine's memory may take long.
  const double deadline = SteadyTime() + (flush ? 90 : 10);
  while (!quiet_ && has_agent_ && !wreck_ && SteadyTime() < deadline) {
    guest::Poller poller;
    Watch(poller);
    poller.WakeAt(deadline);
    poller.Wait();
    DSEC_TRY(Listen());
  }
  quiet_ = quiet_ || !has_agent_ || wreck_;
  DSEC_TRY(qemu_.Stop());
  stopped_ = true;
  jail_.meter.StopClock();
  return {};
}

Result<> Machine::Continue() {
  if (!stopped_) return {};
  if (qemu_.Control() == nullptr) {
    DSEC_LET(Fd line, qemu_.Start());
    mux_.Attach(std::move(line));
  }
  // QEMU refuses to continue one that has panicked or powered off.
  if (const Result<> running = qemu_.Continue(); !running && !wreck_) return running;
  stopped_ = false;
  jail_.meter.StartClock();
  mux_.Hold(false);
  if (has_agent_) Wake(false);
  return {};
}

Result<> Machine::Save() {
  if (wreck_) return Fail(*wreck_);
  if (!quiet_)
    return Fail(Code::kSandboxBroken, "the machine cannot be saved: its agent does not answer");
  return qemu_.Save();
}

// One that cannot be saved stays in memory, where swap can still take it.
Result<> Machine::Hibernate() {
  if (qemu_.Control() == nullptr || wreck_ || !quiet_) return {};
  DSEC_TRY(qemu_.Save());
  mux_.Attach(Fd());
  return qemu_.Quit();
}

Result<> Machine::Listen() {
  Qmp* const control = qemu_.Control();
  if (control == nullptr) return {};
  while (const std::optional<Qmp::Event> event = control->NextEvent()) Handle(*event);
  while (true) {
    const Result<std::optional<Message>> frame = mux_.Next();
    if (!frame) {
      Break(frame.error().message);
      mux_.AwaitSync();
    }
    if (!frame || !*frame) break;
    Handle(**frame);
  }
  if (!control->Gone()) return {};
  return Fail(Code::kUnavailable, qemu_.Obituary());
}

void Machine::Handle(const Message& frame) {
  constexpr size_t kLongestBacklog = 16 << 20;
  if (frame.Is(Frame::kSync)) {
    if (mux_.Backlog() > kLongestBacklog) return Break("its agent starts again and again");
    Reset();
    has_agent_ = had_agent_ = awake_ = true;
    mux_.Send(Mux::Sync());
    Wake(true);
    ready_ = !order_.Has(Order::kLaunch);
    if (!ready_) mux_.Send(Message::Parse(order_.Text(Order::kLaunch)).value());
  } else if (frame.Is(Frame::kAwake)) {
    if (!std::exchange(awake_, true) && order_.Has(Order::kLaunched)) ready_ = was_ready_ = true;
  } else if (frame.Is(Frame::kOff)) {
    Break("it was powered off");
  } else if (frame.Is(Frame::kReady)) {
    ready_ = was_ready_ = true;
  } else if (frame.Is(Frame::kFailed)) {
    Break("it could not start: " + std::string(frame.View(Part::kText).substr(0, 300)));
  } else if (frame.Is(Frame::kSuspended)) {
    quiet_ = frame.Int(Part::kSerial) == suspensions_;
  } else if (frame.Is(Frame::kHits)) {
    Count(frame);
  }
}

void Machine::Count(const Message& hits) {
  constexpr int64_t kMost = 1'000'000'000;
  std::vector<int64_t> counts = hits.Ints(Part::kCount);
  counts.resize(hits_.size());
  for (size_t i = 0; i < hits_.size(); ++i)
    hits_.at(i) = std::min(hits_.at(i) + std::clamp<int64_t>(counts[i], 0, kMost), kMost);
  // The events are advice, and no reason to lose the machine.
  std::ignore = pwrite(hits_file_.Get(), hits_.data(), sizeof hits_, 0);
}

void Machine::Handle(const Qmp::Event& event) {
  if (event.name == "GUEST_PANICKED") Break("its kernel panicked");
  // QEMU stops, and stays, where KVM meets an instruction that it cannot carry out.
  if (event.name == "STOP" && !stopped_ &&
      qemu_.Control()->Status().value_or("") == "internal-error")
    Break("its processor cannot go on");
  if (event.name == "SHUTDOWN") {
    Break(order_.Has(Order::kReboots)
              ? "it was powered off"
              : R"(it was powered off, or restarted, which only the backend "vm" can do)");
  }
  if (event.name == "RESET" || (event.name == "VSERPORT_CHANGE" && event.status == "false" &&
                                order_.Has(Order::kOwnSystem))) {
    Reset();
    mux_.AwaitSync();
  }
}

void Machine::Reset() {
  has_agent_ = false;
  if (std::exchange(ready_, false)) on_reset_();
  mux_.CloseAll();
}

bool Machine::Tainted() const {
  const bool seeded = awake_ && order_.Has(Order::kLaunch) &&
                      Message::Parse(order_.Text(Order::kLaunch)).value().Has(Part::kSeeded);
  return was_ready_ || seeded || order_.Has(Order::kOwnSystem) || order_.Has(Order::kForeignDisk);
}

void Machine::Break(const std::string& what) {
  if (wreck_) return;
  wreck_ = Describe(Tainted() ? Code::kSandboxBroken : Code::kInternal,
                    "the machine is broken: " + what);
}

Error Machine::Describe(Code code, const std::string& what) {
  const std::string tail = qemu_.Console().Tail();
  return {code, tail.empty() ? what : what + "; its console ends with:\n" + tail};
}

void Machine::Watch(guest::Poller& poller) {
  qemu_.Watch(poller);
  if (!mux_.HungUp()) mux_.Watch(poller);
}

}  // namespace dsec::machine
