#include "machine/agent/agent.h"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>

#include "base/clock.h"
#include "base/files.h"
#include "machine/agent/boot.h"
#include "machine/agent/limit_watch.h"
#include "machine/agent/places.h"
#include "machine/agent/root.h"
#include "machine/agent/workload.h"

namespace dsec::machine {
namespace {

class Agent {
 public:
  Agent(Fd line, Fd entropy, bool image) : image_(image), entropy_(std::move(entropy)) {
    mux_.Attach(std::move(line));
    mux_.AwaitSync();
    mux_.Send(Mux::Sync());
  }

  Result<> Serve() {
    while (!guest_ended_) {
      guest::Poller poller;
      while (true) {
        DSEC_LET(const std::optional<Message> frame, mux_.Next());
        if (!frame) break;
        DSEC_TRY(Handle(*frame));
      }
      if (const std::optional<Message> hits = limits_.News(disk_)) mux_.Send(*hits);
      places_.Advance(poller);
      if (SteadyTime() >= cool_at_) {
        std::ignore = DropColdCache();  // Root may have changed what it needs.
        cool_at_ = SteadyTime() + cold_after_;
      }
      poller.WakeAt(cool_at_);
      poller.Watch(guest_, POLLIN, [this] { guest_ended_ = true; });
      mux_.Watch(poller);
      poller.Wait();
      if (mux_.HungUp()) usleep(10'000);  // Until QEMU has the monitor's end again.
    }
    return FollowGuest();
  }

 private:
  Result<> Handle(const Message& frame) {
    if (frame.Is(Frame::kOpen)) places_.Open(mux_.Adopt(frame), frame);
    if (frame.Is(Frame::kRollCall)) mux_.Send(Mux::Sync());
    if (frame.Is(Frame::kSuspend)) Suspend(frame);
    if (frame.Is(Frame::kLaunch)) {
      const Result<> launched = Launch(frame);
      mux_.Send(launched ? Message(Frame::kReady)
                         : Message(Frame::kFailed).Add(Part::kText, launched.error().message));
    }
    if (!frame.Is(Frame::kWake)) return {};
    if (frame.Has(Part::kFresh)) mux_.CloseAll();
    mux_.Hold(false);
    DSEC_TRY(Refresh(frame, entropy_));
    if (std::exchange(flushed_, false)) ioctl(disk_.Get(), FITHAW, 0);
    FreezeWork(false);
    if (frame.Has(Part::kFresh)) mux_.Send(Message(Frame::kAwake));
    return {};
  }

  Result<> Launch(const Message& launch) {
    if (guest_) return {};
    if (image_) {
      DSEC_TRY(MountDisk());
      if (launch.Has(Part::kExport)) return ExportFiles();
      DSEC_LET(disk_, OpenDir(AT_FDCWD, "/disk"));
      DSEC_TRY(BuildRoot(launch));
    }
    DSEC_LET(const pid_t pid, StartGuest(launch, image_));
    DSEC_LET(guest_, SysFd(syscall(SYS_pidfd_open, pid, 0), "watch the guest"));
    DSEC_LET(const Fd work, OpenWorkGroup());
    limits_ = LimitWatch(work);
    cold_after_ = launch.Seconds(Part::kColdAfter);
    if (cold_after_ > 0) cool_at_ = SteadyTime() + cold_after_;
    return {};
  }

  // A frozen file system is whole on its disk, with what was written through mmap.
  void Suspend(const Message& request) {
    FreezeWork(true);  // No process of a copy may run before the copy has entropy of its own.
    if (request.Has(Part::kFlush)) {
      flushed_ = disk_ && ioctl(disk_.Get(), FIFREEZE, 0) == 0;
      if (!flushed_) sync();
    }
    mux_.Send(Message(Frame::kSuspended).AddInt(Part::kSerial, request.Int(Part::kSerial)));
    mux_.Hold(true);
  }

  // reboot() within the guest's namespace only ends it, by SIGHUP for a restart and SIGINT for a
  // halt.
  Result<> FollowGuest() {
    siginfo_t ending{};
    waitid(static_cast<idtype_t>(P_PIDFD), guest_.Get(), &ending, WEXITED);
    const bool asked =
        ending.si_code == CLD_KILLED && (ending.si_status == SIGHUP || ending.si_status == SIGINT);
    if (!image_ || !asked) return Fail(Code::kSandboxBroken, "dsec-guest was killed");
    sync();
    // An orderly shutdown would wait for virtio-pmem, which does not answer in a restored machine.
    if (ending.si_status == SIGHUP) return WriteFile(AT_FDCWD, "/proc/sysrq-trigger", "b");
    for (mux_.Send(Message(Frame::kOff));; sleep(1)) {
      guest::Poller poller;
      mux_.Watch(poller);
    }
  }

  const bool image_;
  const Fd entropy_;
  Mux mux_;
  Places places_;
  LimitWatch limits_;
  Fd disk_;
  Fd guest_;
  bool flushed_ = false;
  bool guest_ended_ = false;
  double cold_after_ = 0;
  double cool_at_ = guest::kNever;
};

}  // namespace

Result<> RunAgent() {
  const bool image = getpid() == 1;
  if (image) DSEC_TRY(Boot());
  DSEC_LET(Fd line, OpenLine());
  // Held from the start, since the workload may delete its name.
  DSEC_LET(Fd entropy, OpenAt(AT_FDCWD, "/dev/urandom", O_WRONLY));
  return Agent(std::move(line), std::move(entropy), image).Serve();
}

}  // namespace dsec::machine
