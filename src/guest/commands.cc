#include "guest/commands.h"

#include <algorithm>

namespace dsec::guest {
namespace {

constexpr size_t kMostUncounted = 1 << 20;
constexpr size_t kShortLog = 64 << 10;  // Never halved.
constexpr size_t kRecentOperations = 1024;

Failure NotReading() {
  return Fail(Code::kProcessEnded, "the process has ended or closed its standard input");
}

Failure OtherInput() {
  return Fail(Code::kConflict, "the op_id was already used with different input");
}

}  // namespace

// FNV's step. It tells a caller's mistake, so it need not resist an attack.
void Commands::Progress::Add(std::string_view bytes) {
  constexpr uint64_t kPrime = 0x100000001b3;
  uint64_t sum = checksum;
  for (const unsigned char byte : bytes) sum = (sum ^ byte) * kPrime;
  checksum = sum;
  position += std::ssize(bytes);
}

bool Commands::Delivery::Blocked() const {
  const auto target = process.lock();
  return target && target->Input().Backlogged();
}

std::optional<Message> Commands::Delivery::Take(const Message& message) {
  const auto target = process.lock();
  if (!message.Is(Kind::kData)) {
    // The end counts as one more byte, so that it too is delivered once.
    const Progress whole{seen.position + 1, ~seen.checksum};
    if (seen == *delivered) {
      if (target && close) target->EndInput();
      *delivered = whole;
    }
    return whole == *delivered ? Message(Kind::kOk) : wire::Encode(OtherInput().value());
  }
  std::string_view bytes = message.View(Tag::kBytes);
  const size_t repeated = std::min<size_t>(bytes.size(), delivered->position - seen.position);
  seen.Add(bytes.substr(0, repeated));
  bytes.remove_prefix(repeated);
  if (seen.position == delivered->position && seen != *delivered) {
    return wire::Encode(OtherInput().value());
  }
  if (bytes.empty()) return std::nullopt;
  if (!target || !target->Input().Accepting()) return wire::Encode(NotReading().value());
  target->Give(bytes);
  seen.Add(bytes);
  *delivered = seen;
  return std::nullopt;
}

Result<Commands::Entry*> Commands::Find(const Message& request) {
  const auto found = entries_.find(request.View(Tag::kId));
  if (found != entries_.end()) return &found->second;
  return Fail(Code::kNotFound, "the sandbox has no process \"" + request.Text(Tag::kId) + "\"");
}

Result<> Commands::Handle(const Message& request, const std::shared_ptr<Connection>& connection) {
  const std::string id = request.Text(Tag::kId);
  switch (request.Kind<Kind>()) {
    case Kind::kStart:
      return Start(request, connection);
    case Kind::kWait: {
      DSEC_LET(const Entry* entry, Find(request));
      connection->Send(entry->run->Summary());
      entry->run->Await(connection);
      return {};
    }
    case Kind::kAttach: {
      DSEC_LET(const Entry* entry, Find(request));
      std::vector<int64_t> offsets = request.Ints(Tag::kOffset);
      offsets.resize(2);
      entry->run->Follow(connection, {offsets[0], offsets[1]});
      return {};
    }
    case Kind::kSignal:
      connection->Send(wire::Encode(Signal(request)));
      return {};
    case Kind::kResize: {
      DSEC_LET(const Entry* entry, Find(request));
      const auto process = entry->process.lock();
      if (!process) return Fail(Code::kProcessEnded, "the process has ended");
      connection->Send(wire::Encode(process->Resize(request)));
      return {};
    }
    case Kind::kList:
      List(*connection);
      return {};
    case Kind::kRelease:
      Release(id);
      return {};
    case Kind::kOpenShell: {
      const auto [shell, is_new] = shells_.try_emplace(id, sandbox_, request, connection);
      if (!is_new) shell->second.Reopen(request, connection);
      return {};
    }
    case Kind::kCloseShell:
      if (const auto shell = shells_.find(id); shell != shells_.end()) {
        shell->second.Close(connection);
      } else {
        connection->Send(Message(Kind::kOk));
      }
      return {};
    default:
      return Fail(Code::kUnsupported,
                  "the sandbox was started by an older server, which lacks this");
  }
}

Result<> Commands::Start(const Message& request, const std::shared_ptr<Connection>& connection) {
  const std::string id = request.Text(Tag::kId);
  auto found = entries_.find(id);
  if (found == entries_.end()) {
    budget_ = std::max<size_t>(budget_, 4 * request.Int(Tag::kMaxOutput));
    Entry entry{.run = std::make_shared<Run>(request, growth_), .order = ++started_};
    if (request.Has(Tag::kShell)) {
      const auto shell = shells_.find(request.View(Tag::kShell));
      if (shell == shells_.end() || shell->second.Closed()) {
        return Fail(Code::kNotFound,
                    "the sandbox has no open shell \"" + request.Text(Tag::kShell) + "\"");
      }
      shell->second.Enqueue(request, entry.run);
    } else {
      DSEC_LET(auto process, Process::Start(sandbox_, request, entry.run));
      entry.process = processes_.emplace_back(process);
      if (entry.run->Background()) entry.leftovers = process->Tree();
    }
    found = entries_.emplace(id, std::move(entry)).first;
  }
  Run& run = *found->second.run;
  if (run.Digest() != request.View(Tag::kDigest)) return wire::Clash(id);
  if (run.Background()) {
    run.Announce(connection);
  } else {
    run.Await(connection);
  }
  return {};
}

std::shared_ptr<Commands::Progress> Commands::ProgressOf(const Message& request) {
  const std::string key = request.Text(Tag::kId) + (request.Is(Kind::kSignal) ? "\n" : "\t") +
                          request.Text(Tag::kOperation);
  for (const auto& [name, progress] : recent_operations_) {
    if (name == key) return progress;
  }
  if (recent_operations_.size() == kRecentOperations) recent_operations_.pop_back();
  return recent_operations_.emplace_front(key, std::make_shared<Progress>()).second;
}

Result<Commands::Delivery> Commands::OpenInput(const Message& request) {
  Delivery delivery{.delivered = ProgressOf(request), .close = !request.Has(Tag::kKeepOpen)};
  const Result<Entry*> entry = Find(request);
  // A repeat can still be checked after its process has been forgotten.
  if (!entry)
    return delivery.delivered->position > 0 ? Result<Delivery>(delivery) : Fail(entry.error());
  (*entry)->run->InputOffered();
  delivery.process = (*entry)->process;
  if (const auto process = delivery.process.lock()) process->ExpectInput();
  return delivery;
}

Result<> Commands::Signal(const Message& request) {
  DSEC_LET(const Entry* entry, Find(request));
  if (std::exchange(ProgressOf(request)->position, 1) != 0) return {};
  const int signal = static_cast<int>(request.Int(Tag::kNumber));
  if (const auto process = entry->process.lock()) {
    process->Signal(signal);
  } else if (entry->leftovers) {
    entry->leftovers->Signal(signal);
  } else if (!entry->run->Finished()) {
    return Fail(Code::kUnsupported, "a command in a shell takes no signal; close the shell");
  }
  return {};
}

void Commands::List(Connection& connection) const {
  std::map<uint64_t, const Run*> in_order;
  for (const auto& [id, entry] : entries_) {
    if (entry.run->Background() && !entry.run->Refused()) in_order[entry.order] = entry.run.get();
  }
  for (const auto& [order, run] : in_order) connection.Send(run->Summary());
  connection.Send(Message(Kind::kOk));
}

void Commands::Release(const std::string& id) {
  const auto found = entries_.find(id);
  if (found == entries_.end()) return;
  const Run& run = *found->second.run;
  found->second.released = true;
  if (run.Refused() || (run.Finished() && !run.Background())) entries_.erase(found);
}

// The guest is outside the sandbox's limits, so this is all that bounds its memory.
void Commands::KeepWithinBudget() {
  growth_ = 0;
  size_t kept = 0;
  for (auto& [id, entry] : entries_) {
    kept += entry.run->Footprint();
    if (entry.leftovers && entry.run->Finished() && entry.leftovers->Empty())
      entry.leftovers.reset();
  }
  Forget(true, kept);
  while (kept > budget_ && (HalveLongest(true, kept) || HalveLongest(false, kept))) {
  }
  Forget(false, kept);
}

// Ended background processes, oldest first, whose result somebody has or has not `collected`.
void Commands::Forget(bool collected, size_t& kept) {
  if (kept <= budget_) return;
  std::map<uint64_t, std::string> candidates;
  for (const auto& [id, entry] : entries_) {
    if (entry.released && entry.run->Finished() && entry.run->Collected() == collected) {
      candidates[entry.order] = id;
    }
  }
  for (const auto& [order, id] : candidates) {
    if (kept <= budget_ || order == started_) return;
    kept -= entries_.extract(id).mapped().run->Footprint();
  }
}

bool Commands::HalveLongest(bool background, size_t& kept) {
  OutputLog* longest = nullptr;
  for (const auto& [id, entry] : entries_) {
    OutputLog* log = entry.run->Background() == background ? entry.run->Expendable() : nullptr;
    if (log != nullptr && log->Kept() > (longest != nullptr ? longest->Kept() : kShortLog))
      longest = log;
  }
  if (longest == nullptr) return false;
  kept -= longest->Kept();
  longest->Halve();
  kept += longest->Kept();
  return true;
}

void Commands::ResumeLaunches() const {
  for (const auto& process : processes_) process->ResumeLaunch();
  for (const auto& [id, shell] : shells_) shell.ResumeLaunch();
}

void Commands::OnExit(pid_t pid, int status) {
  for (const auto& process : processes_) process->OnExit(pid, status);
  for (auto& [id, shell] : shells_) shell.OnExit(pid, status);
  reaped_ = true;
}

void Commands::Advance(Poller& poller) {
  for (const auto& process : processes_) process->Advance(poller);
  for (auto& [id, shell] : shells_) shell.Advance(poller);
  // What is done watches nothing, so the poller holds no reference to it.
  const size_t ended = std::erase_if(processes_, [](const auto& one) { return one->Done(); }) +
                       std::erase_if(shells_, [](const auto& one) { return one.second.Done(); });
  if (!std::exchange(reaped_, false) && ended == 0 && growth_ < kMostUncounted) return;
  KeepWithinBudget();
  sandbox_.groups.Sweep();
}

bool Commands::ForegroundRunning() const {
  return std::ranges::any_of(entries_, [](const auto& named) {
    return !named.second.run->Background() && !named.second.run->Finished();
  });
}

}  // namespace dsec::guest
