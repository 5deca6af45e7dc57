#include "backend/fncall/lane.h"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "backend/fncall/keeper/orders.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "jail/jail.h"
#include "jail/mounts.h"

namespace dsec {
std::string_view InterpreterScript();
}  // namespace dsec

namespace dsec::fncall {
namespace {

using jail::Field;

Result<Fd> MemoryFile(const char* name) {
  return SysFd(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING), "make a memory file");
}

// The image may hold a FIFO or a program that never answers.
Result<> BePatient(const Fd& socket, const Settings& settings) {
  const timeval patience{.tv_sec = static_cast<time_t>(settings.store.read_deadline) + 60};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    DSEC_TRY(Sys(setsockopt(socket.Get(), SOL_SOCKET, option, &patience, sizeof patience),
                 "set a socket's patience"));
  }
  return {};
}

}  // namespace

Lane::Lane(Site& site, LaneKind kind, MountedLayers layers, jail::Identity identity)
    : site_(site),
      kind_(std::move(kind)),
      layers_(std::move(layers)),
      identity_(identity),
      name_(std::string(kLanePrefix) + RandomHex(6)) {}

Lane::~Lane() {
  log::IfFailed("end a lane", site_.cgroups->Kill(name_));
  // First, so that a lane whose cgroup is gone holds no descriptor.
  chamber_ = {};
  keeper_.Reset();
  interpreter_.Reset();
  group_.reset();
  interpreter_group_.reset();
  const Result<> removed = site_.cgroups->Remove(name_);
  log::IfFailed("remove a lane", removed);
  if (removed) site_.GiveBack(identity_);
}

Result<std::unique_ptr<Lane>> Lane::Open(Site& site, LaneKind kind, MountedLayers layers) {
  DSEC_LET(const jail::Identity identity, site.TakeIdentity());
  std::unique_ptr<Lane> lane(new Lane(site, std::move(kind), std::move(layers), identity));
  DSEC_TRY(lane->StartKeeper());
  DSEC_TRY(lane->Show(site.settings.call.memory_mb << 20));
  if (!lane->kind_.interpreter.empty()) DSEC_TRY(lane->StartInterpreter());
  const Result<> prepared = lane->Prepare();
  DSEC_TRY(CheckLayers(lane->layers_, lane->failed_at_));
  if (!prepared) return Fail(prepared.error());
  return lane;
}

Result<> Lane::StartKeeper() {
  DSEC_LET(const Fd cgroup, site_.cgroups->Make(name_));
  DSEC_LET(const jail::Namespaces namespaces,
           jail::OpenNamespaces(*site_.spawner, identity_, cgroup.Get()));
  DSEC_LET(const Fd own_cgroup, site_.cgroups->Divide(name_, identity_.root));
  Message message(jail::Step::kPrepare);
  DSEC_LET(auto keeper, site_.spawner->Spawn(message, own_cgroup.Get()));
  keeper_ = std::move(keeper.socket);
  DSEC_TRY(BePatient(keeper_, site_.settings));

  message.AddInt(Field::kRoot, identity_.root)
      .AddInt(Field::kOwner, identity_.owner)
      .Add(Field::kFilter, site_.filter);
  for (const std::string& name : site_.view.Hidden()) message.Add(Field::kHidden, name);
  std::vector<int> fds;
  std::vector<Fd> trees;
  for (const Fd& space : namespaces) fds.push_back(space.Get());
  for (const auto& layer : layers_) {
    DSEC_LET(trees.emplace_back(), jail::CloneIdmapped(layer->path, fds[jail::kUser], true));
    fds.push_back(trees.back().Get());
  }
  DSEC_TRY(jail::SendParcel(keeper_.Get(), message, fds));
  return jail::AwaitDone(keeper_.Get());
}

// An interpreter that does not start costs only speed: the calls then start cold.
Result<> Lane::StartInterpreter() {
  const CallSettings& settings = site_.settings.call;
  DSEC_LET(interpreter_group_, MakeGroup());
  DSEC_TRY(interpreter_group_->Limit(WithMemory(settings.compile_memory_mb << 20)));
  DSEC_LET(const Fd script, MemoryFile("interpreter.py"));
  DSEC_TRY(WriteAll(script.Get(), InterpreterScript()));
  Message order(Order::kInterpreter);
  order.Add(Item::kArgument, kind_.interpreter.at(0))
      .Add(Item::kArgument, "/proc/self/fd/4")
      .Add(Item::kArgument, kind_.interpreter.at(1));
  for (const std::string& module : kind_.preload) order.Add(Item::kArgument, module);
  for (const auto& [name, value] : kind_.env) {
    order.Add(Item::kEnv, fmt::format("{}={}", name, value));
  }
  DSEC_LET(Chamber started, Build(order, script.Get(), *interpreter_group_));
  if (ReadUpTo(started.control.Get(), 1).value_or("") == std::string(1, '\0')) {
    interpreter_ = std::move(started.control);
    return {};
  }
  interpreter_group_.reset();
  std::string said(4096, '\0');
  said.resize(std::max<ssize_t>(read(started.output[1].Get(), said.data(), said.size()), 0));
  log::Warning("calls_start_cold", {{"program", kind_.interpreter[0]}, {"reason", Trim(said)}});
  return {};
}

Result<Chamber> Lane::Build(Message order, int partner, const LimitGroup& group) const {
  Chamber chamber;
  DSEC_LET(auto sockets, jail::MakeSocketPair());
  chamber.control = std::move(sockets[0]);
  DSEC_TRY(BePatient(chamber.control, site_.settings));
  DSEC_LET(chamber.input, MemoryFile("stdin"));
  std::vector<int> fds = {sockets[1].Get(), chamber.input.Get()};
  std::array<Fd, 2> writers;
  for (const size_t stream : {0, 1}) {
    DSEC_LET(Pipe pipe, MakePipe());
    // Else nobody inside could open /dev/stdout.
    DSEC_TRY(Sys(fchmod(pipe.writer.Get(), 0222), "share a pipe"));
    DSEC_TRY(Sys(fcntl(pipe.reader.Get(), F_SETFL, O_NONBLOCK), "unblock a pipe"));
    // So that few programs ever wait for the server. The host may allow only less.
    fcntl(pipe.reader.Get(), F_SETPIPE_SZ, 1 << 20);
    chamber.output.at(stream) = std::move(pipe.reader);
    writers.at(stream) = std::move(pipe.writer);
    fds.push_back(writers.at(stream).Get());
  }
  fds.push_back(partner >= 0 ? partner : chamber.input.Get());
  for (const int entrance : group.Entrances()) fds.push_back(entrance);
  if (jail::SendParcel(keeper_.Get(), order.Add(Item::kUser, kind_.user), fds)) return chamber;
  return Fail(Code::kUnavailable, "the process that builds a call's sandbox was killed");
}

Result<std::unique_ptr<LimitGroup>> Lane::MakeGroup() {
  return LimitGroup::Make(*site_.cgroups, fmt::format("{}/{}", name_, ++groups_made_),
                          identity_.root);
}

Result<> Lane::Prepare() {
  if (!group_ || !group_->Clean()) {
    DSEC_LET(group_, MakeGroup());
    DSEC_TRY(group_->Limit(WithMemory(shown_memory_)));
  }
  Message order(Order::kChamber);
  order.AddFlag(Item::kWarm, static_cast<bool>(interpreter_))
      .AddFlag(Item::kNetworked, kind_.networked);
  DSEC_LET(chamber_, Build(order, interpreter_.Get(), *group_));
  DSEC_TRY(Hear(chamber_.control, &chamber_.network_namespace));
  return {};
}

jail::Resources Lane::WithMemory(int64_t bytes) const {
  const CallSettings& settings = site_.settings.call;
  return {.cpus = settings.cpus, .memory = bytes, .tasks = settings.max_tasks};
}

// Writes the files in which programs read their limits.
Result<> Lane::Show(int64_t memory) {
  if (memory == shown_memory_) return {};
  Message view(Order::kView);
  for (const auto& [path, content] : site_.view.FilesFor(WithMemory(memory))) {
    // The rest are in a layer, which must not change while it is mounted.
    if (shown_memory_ != 0 && path.starts_with("/etc/")) continue;
    view.Add(Field::kPath, path).Add(Field::kContent, content);
  }
  shown_memory_ = memory;
  if (!jail::SendParcel(keeper_.Get(), view, {})) return Fail(Code::kUnavailable, "a lane ended");
  return jail::AwaitDone(keeper_.Get());
}

Result<JobResult> Lane::RunWithNetwork(const Job& job) {
  Egress& egress = *site_.egress;
  const std::string id = name_ + "-" + RandomHex(6);
  DSEC_TRY(egress.Apply(id, chamber_.network_namespace.Get(), job.network));
  const double begin = SteadyTime();
  Result<JobResult> result = RunJob(std::move(chamber_), job, *group_, layers_, site_.settings);
  const Result<> sound = egress.CheckDuring(id, begin, SteadyTime());
  const Result<SecurityEvents> events = egress.Events(id, true);
  if (!events) log::IfFailed("end a call's network", Fail(events.error()));
  if (egress.LostAt() > begin) {
    return Fail(Code::kNetworkUnavailable, "the node's network relay ended during the call");
  }
  DSEC_TRY(sound);
  return result;
}

Result<JobResult> Lane::Run(const Job& job) {
  if (const auto sound = CheckLayers(layers_, failed_at_); !sound)
    return Fail(Code::kUnavailable, sound.error().message);
  DSEC_TRY(Show(job.memory));
  DSEC_TRY(group_->Limit(WithMemory(job.memory)));
  auto result = kind_.networked
                    ? RunWithNetwork(job)
                    : RunJob(std::move(chamber_), job, *group_, layers_, site_.settings);
  DSEC_TRY(CheckLayers(layers_, failed_at_));
  DSEC_TRY(site_.CheckShared());
  return result;
}

}  // namespace dsec::fncall
