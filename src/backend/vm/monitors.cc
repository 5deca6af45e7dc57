#include "backend/vm/monitors.h"

#include <sys/ioctl.h>

#include "backend/vm/cache.h"
#include "base/files.h"
#include "base/log.h"
#include "machine/protocol.h"
#include "wire/protocol.h"

namespace dsec::vm {
namespace {

namespace place = machine::place;
using Word = machine::Order;

Message Describe(const Order& order, const Settings& settings) {
  const Shape& shape = order.shape;
  Message message(Word::kOrder);
  // QEMU keeps a copy of the kernel in its memory, which only a machine that will boot has use for.
  const bool boots = !order.state || shape.flavour != Flavour::kMicro;
  for (const auto& arguments :
       {ArgumentsFor(shape), boots ? BootArguments(shape) : std::vector<std::string>(),
        order.devices.Arguments()}) {
    for (const std::string& argument : arguments) message.Add(Word::kArgument, argument);
  }
  if (order.launch) message.Add(Word::kLaunch, order.launch->Bytes());
  return message.AddInt(Word::kRamSize, shape.ram_mb << 20)
      .AddFlag(Word::kShareRam, order.share_ram)
      .AddFlag(Word::kLaunched, order.launched)
      .AddFlag(Word::kOwnSystem, shape.flavour == Flavour::kOwnSystem)
      .AddFlag(Word::kReboots, shape.flavour != Flavour::kMicro)
      .AddFlag(Word::kForeignDisk, order.foreign_disk)
      .AddInt(Word::kMaxOutput, settings.sandbox.max_output_mb << 20)
      .AddSeconds(Word::kStallShare, settings.node.max_stall_share);
}

// The connection, and its first answer unless that is an error.
Result<std::pair<Fd, Message>> BeginTalk(container::Cells& cells, const std::string& cell,
                                         const Message& request, const std::vector<int>& fds) {
  DSEC_LET(Fd stream, cells.Connect(cell));
  int nonblocking = 0;
  DSEC_TRY(Sys(ioctl(stream.Get(), FIONBIO, &nonblocking), "wait for a monitor"));
  Failure gone = Fail(Code::kUnavailable, "the machine's monitor has ended");
  if (!jail::SendParcel(stream.Get(), request, fds)) return gone;
  const Result<jail::Parcel> answer = jail::ReceiveParcel(stream.Get());
  if (!answer) return gone;
  if (answer->message.Is(wire::Kind::kError)) return Fail(wire::DecodeError(answer->message));
  return std::pair(std::move(stream), answer->message);
}

}  // namespace

Result<Fd> AskMonitor(container::Cells& cells, const std::string& cell, const Message& request,
                      const std::vector<int>& fds) {
  DSEC_LET(auto talk, BeginTalk(cells, cell, request, fds));
  return std::move(talk.first);
}

// The program is the guest's own, which is the agent.
Result<> Rehearse(container::Cells& cells, const std::string& cell) {
  constexpr double kPatience = 60;
  constexpr std::string_view kName = "\nrehearsal";  // No op_id has a line break.
  Message start(wire::Kind::kStart);
  start.Add(wire::Tag::kId, kName).Add(wire::Tag::kCwd, "/");
  start.Add(wire::Tag::kArgument, "/proc/self/exe").Add(wire::Tag::kArgument, "--exit");
  DSEC_LET(const auto talk,
           BeginTalk(cells, cell, start.AddSeconds(wire::Tag::kTimeout, kPatience), {}));
  const Message& result = talk.second;
  if (!result.Has(wire::Tag::kExitCode) || result.Int(wire::Tag::kExitCode) != 0)
    return Fail(Code::kInternal, "the machine could not run a command");
  return jail::SendParcel(talk.first.Get(),
                          Message(wire::Kind::kRelease).Add(wire::Tag::kId, kName), {});
}

Result<> AwaitLaunchOf(container::Cells& cells, const std::string& cell, double seconds) {
  DSEC_TRY(AskMonitor(cells, cell,
                      Message(wire::Kind::kAwaitLaunch).AddSeconds(wire::Tag::kTimeout, seconds)));
  return {};
}

Result<Fd> OpenSavedState(container::Cells& cells, const std::string& cell) {
  DSEC_LET(const Fd process, cells.Groups().OpenGuestProcess(cell));
  return OpenAt(process.Get(), "fd/" + std::to_string(machine::kStateDescriptor), O_RDONLY);
}

machine::Hits ReadHits(container::Cells& cells, const std::string& cell) {
  machine::Hits hits{};
  if (const Result<Fd> process = cells.Groups().OpenGuestProcess(cell)) {
    ReadFile(process->Get(), "fd/" + std::to_string(machine::kHitsDescriptor), sizeof hits)
        .value_or("")
        .copy(reinterpret_cast<char*>(hits.data()), sizeof hits);
  }
  return hits;
}

Result<Site> Site::Prepare(container::Cells& cells, int monitor, bool latency) {
  if (const Result<> shared = cells.CheckShared(); !shared)
    return Fail(Code::kOverloaded, shared.error().message);
  DSEC_LET(container::Cell cell, cells.Prepare("", {latency, monitor}));
  return Site(cells, std::move(cell));
}

Site::~Site() {
  if (!name_.empty()) log::IfFailed("remove a machine", cells_.Remove(name_));
}

std::string Site::PathOf(const std::string& name) const {
  return cells_.Pool().PathOfDisk(name_) + "/" + name;
}

Result<Fd> Site::Create(const std::string& name) const {
  return OpenAt(AT_FDCWD, PathOf(name), O_RDWR | O_CREAT | O_EXCL, 0600);
}

Result<> Site::Start(const Order& order, double cpus, const Settings& settings) {
  // For QEMU itself, with the code that it has translated.
  constexpr int64_t kOverheadMb = 384;
  constexpr int64_t kMostThreads = 512;
  const Shape& shape = order.shape;
  const jail::Resources resources{cpus, (shape.ram_mb + kOverheadMb + (shape.ram_mb / 128)) << 20,
                                  order.disk_quota, kMostThreads + shape.cpus};
  DSEC_TRY(cells_.Launch(std::move(cell_), {shape.kit->Root()}, resources, {}));

  DSEC_LET(const Fd state, cells_.Pool().MakeScratch());
  DSEC_LET(const Fd hold, HoldEntry(shape.kit->folder));
  DSEC_LET(const Fd kvm, shape.kvm ? OpenAt(AT_FDCWD, "/dev/kvm", O_RDWR) : Fd());
  Message message = Describe(order, settings);
  std::vector<int> fds;
  const auto give = [&](int at, const Fd& file) {
    if (!file) return;
    message.AddInt(Word::kPlace, at);
    fds.push_back(file.Get());
  };
  give(place::kState, state);
  give(place::kLock, hold);
  give(place::kKvm, kvm);
  give(place::kIncoming, order.state);
  give(place::kRam, order.ram);
  for (int at = place::kFirstDevice; const Fd& file : order.devices.Files()) give(at++, file);
  DSEC_TRY(AskMonitor(cells_, name_, message, fds));
  return {};
}

Result<> Site::AwaitLaunch(double seconds) const { return AwaitLaunchOf(cells_, name_, seconds); }

Result<Fd> Site::Freeze() const {
  return AskMonitor(cells_, name_, Message(wire::Kind::kFreeze).AddFlag(wire::Tag::kWithMemory));
}

}  // namespace dsec::vm
