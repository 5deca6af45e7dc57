#include "jail/spawner.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "base/files.h"
#include "base/subprocess.h"
#include "jail/seals.h"

namespace dsec::jail {

Result<std::unique_ptr<Spawner>> Spawner::Start(std::string_view program, std::string filter) {
  std::unique_ptr<Spawner> spawner(new Spawner());
  spawner->filter_ = std::move(filter);
  DSEC_LET(spawner->program_, SealProgram("dsec-spawner", program));
  DSEC_TRY(spawner->Launch());
  return spawner;
}

Spawner::~Spawner() { Stop(); }

Result<> Spawner::Launch() {
  DSEC_LET(auto sockets, MakeSocketPair());
  DSEC_LET(pid_, StartInSession(PathOf(program_.Get()), {"dsec-spawner"}, PointersTo({}).data(),
                                {sockets[1].Get(), -1, -1}));
  sockets[1].Reset();
  DSEC_TRY(SendParcel(sockets[0].Get(), Message(Step::kBegin).Add(Field::kFilter, filter_), {}));
  DSEC_TRY(AwaitDone(sockets[0].Get()));
  if (place_) DSEC_TRY(place_(pid_));
  socket_ = std::move(sockets[0]);
  return {};
}

void Spawner::Stop() {
  socket_.Reset();
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
  pid_ = 0;
}

Result<Parcel> Spawner::Ask(const Message& request, const std::vector<int>& fds) {
  const std::scoped_lock lock(mutex_);
  if (!SendParcel(socket_.Get(), request, fds)) {
    Stop();
    DSEC_TRY(Launch());
    DSEC_TRY(SendParcel(socket_.Get(), request, fds));
  }
  auto reply = ReceiveParcel(socket_.Get());
  if (reply) return reply;
  Stop();
  return Fail(Code::kUnavailable, "the spawner did not answer: " + reply.error().message);
}

Result<Spawner::Child> Spawner::Spawn(const Message& request, int cgroup) {
  DSEC_LET(auto sockets, MakeSocketPair());
  DSEC_LET(Parcel reply, Ask(request, {sockets[1].Get(), cgroup}));
  if (reply.fds.empty()) return Fail(Code::kOverloaded, reply.message.Text(Field::kContent));
  return Child{static_cast<pid_t>(reply.message.Int(Field::kPid)), std::move(reply.fds.front()),
               std::move(sockets[0])};
}

}  // namespace dsec::jail
