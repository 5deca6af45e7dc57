#include "machine/monitor/qemu.h"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "base/files.h"
#include "base/subprocess.h"
#include "guest/account.h"
#include "guest/launch.h"
#include "jail/plan.h"
#include "machine/protocol.h"

namespace dsec::machine {
namespace {

Result<> ExecQemu(const std::vector<std::string>& arguments, const std::vector<int>& fds,
                  bool kvm) {
  guest::LeaveGuest();
  DSEC_TRY(ArrangeDescriptors(fds));
  DSEC_TRY(guest::Become(guest::Account()));
  // Under emulation large pages gain little, and each would be private as a whole.
  if (!kvm) DSEC_TRY(Sys(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0), "refuse large pages"));
  const std::vector<std::string> environment = {"LD_PRELOAD=" + std::string(kShimPath),
                                                "QEMU_MODULE_DIR=/qemu", "MALLOC_ARENA_MAX=1"};
  return Sys(execve(arguments.front().c_str(), PointersTo(arguments).data(),
                    PointersTo(environment).data()),
             "run QEMU");
}

}  // namespace

Qemu::Qemu(guest::Sandbox& jail, const Message& order, std::vector<Fd> fds)
    : jail_(jail), order_(order), screen_(memfd_create("screen", MFD_CLOEXEC)) {
  const std::vector<int64_t> places = order.Ints(Order::kPlace);
  for (size_t i = 0; i < std::min(places.size(), fds.size()); ++i) {
    files_[static_cast<int>(places[i])] = std::move(fds[i]);
  }
  Fd& state = files_[place::kState];
  state.Reset(dup3(state.Get(), kStateDescriptor, O_CLOEXEC));
}

std::vector<std::string> Qemu::Arguments(bool restore) const {
  std::vector<std::string> arguments = order_.Texts(Order::kArgument);
  std::string memory = "memory-backend-ram";
  if (files_.contains(place::kRam)) {
    memory = "memory-backend-file,mem-path=/dev/fd/" + std::to_string(place::kRam) +
             (order_.Has(Order::kShareRam) ? ",share=on" : ",share=off");
  }
  memory += ",merge=off,id=ram,size=" + std::to_string(order_.Int(Order::kRamSize));
  arguments.insert(arguments.end(), {"-object", memory, "-S"});
  if (restore) arguments.insert(arguments.end(), {"-incoming", "defer"});
  return arguments;
}

Result<> Qemu::Spawn(const std::vector<std::string>& arguments, std::vector<int> fds) {
  for (const auto& [at, file] : files_) {
    if (at < 0) continue;
    fds.resize(std::max<size_t>(fds.size(), at + 1), jail_.null.Get());
    fds[at] = file.Get();
  }
  if (!group_) {
    DSEC_LET(group_, jail_.groups.Take());
  }
  DSEC_LET(pid_, group_->Fork());
  if (pid_ != 0) return {};
  const Result<> failed = ExecQemu(arguments, fds, files_.contains(place::kKvm));
  _exit(WriteAll(STDERR_FILENO, failed.error().message) ? 1 : 2);
}

// Memory that is shared with a file is no part of a state: a template's, and the layers.
Result<> Qemu::Load(bool restore) {
  DSEC_TRY(qmp_->Call("qmp_capabilities"));
  DSEC_TRY(qmp_->Call("migrate-set-capabilities",
                      R"({"capabilities":[{"capability":"x-ignore-shared","state":true},)"
                      R"({"capability":"events","state":true}]})"));
  if (!restore) return {};
  DSEC_TRY(qmp_->Call("migrate-incoming",
                      R"({"uri":"fd:)" + std::to_string(place::kIncoming) + R"("})"));
  return qmp_->AwaitMigration();
}

Result<Fd> Qemu::Start() {
  if (saved_) {
    DSEC_LET(files_[place::kIncoming],
             SysFd(fcntl(files_[place::kState].Get(), F_DUPFD_CLOEXEC, 0), "copy a descriptor"));
    DSEC_TRY(Sys(lseek(files_[place::kIncoming].Get(), 0, SEEK_SET), "rewind the state"));
  }
  restored_ = files_.contains(place::kIncoming);
  DSEC_LET(auto control, jail::MakeSocketPair());
  DSEC_LET(auto line, jail::MakeSocketPair());
  {
    DSEC_LET(const Fd console, console_.Open());
    DSEC_LET(const Fd errors, errors_.Open());
    std::vector<int> fds(place::kFirstDevice, jail_.null.Get());
    fds[STDOUT_FILENO] = fds[STDERR_FILENO] = errors.Get();
    fds[place::kQmp] = control[1].Get();
    fds[place::kLine] = line[1].Get();
    fds[place::kConsole] = console.Get();
    fds[place::kScreen] = screen_.Get();
    DSEC_TRY(Spawn(Arguments(restored_), fds));
  }
  control[1].Reset();
  // From now on the machine's memory is in its own state.
  files_.erase(place::kIncoming);
  files_.erase(place::kRam);
  qmp_ = std::make_unique<Qmp>(std::move(control[0]));
  if (const Result<> loaded = Load(restored_); !loaded) {
    return Fail(Code::kInternal, "the machine did not start: " + Obituary());
  }
  return std::move(line[0]);
}

std::string Qemu::Obituary() {
  int status = 0;
  if (!qmp_->Gone()) kill(pid_, SIGKILL);
  waitpid(pid_, &status, 0);
  const std::string how = WIFSIGNALED(status) ? "signal " + std::to_string(WTERMSIG(status))
                                              : "status " + std::to_string(WEXITSTATUS(status));
  return "QEMU ended with " + how + ": " + errors_.Tail();
}

Result<> Qemu::Stop() { return qmp_->Call("stop"); }

Result<> Qemu::Continue() {
  DSEC_TRY(qmp_->Call("cont"));
  if (!std::exchange(saved_, false)) return {};
  return Sys(ftruncate(files_[place::kState].Get(), 0), "drop the saved state");
}

Result<> Qemu::Save() {
  const int state = files_[place::kState].Get();
  if (saved_) return {};
  DSEC_TRY(Sys(ftruncate(state, 0), "empty the state"));
  DSEC_TRY(Sys(lseek(state, 0, SEEK_SET), "rewind the state"));
  DSEC_TRY(qmp_->Call("migrate-set-parameters", R"({"max-bandwidth":1000000000000})"));
  DSEC_TRY(qmp_->Call("getfd", R"({"fdname":"state"})", state));
  DSEC_TRY(qmp_->Call("migrate", R"({"uri":"fd:state"})"));
  DSEC_TRY(qmp_->AwaitMigration());
  saved_ = true;
  return {};
}

Result<> Qemu::Quit() {
  std::ignore = qmp_->Call("quit");  // It may end before it has answered.
  qmp_.reset();
  DSEC_TRY(Sys(TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0)), "wait for QEMU"));
  // The state is what a pause is to free, and would otherwise stay in the cache.
  const int state = files_[place::kState].Get();
  DSEC_TRY(Sys(fdatasync(state), "write the state"));
  posix_fadvise(state, 0, 0, POSIX_FADV_DONTNEED);
  return {};
}

void Qemu::Watch(guest::Poller& poller) {
  if (qmp_) qmp_->Watch(poller);
  console_.Watch(poller);
  errors_.Watch(poller);
}

}  // namespace dsec::machine
