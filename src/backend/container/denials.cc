#include "backend/container/denials.h"

#include <algorithm>
#include <cstring>

#include "base/files.h"
#include "base/text.h"
#include "jail/seccomp.h"
#include "wire/refusals.h"

namespace dsec::container {
namespace {

void AddRefusedCalls(const std::string& tally, SecurityEvents& events) {
  wire::Refusals entry;
  const std::string bytes =
      ReadFile(AT_FDCWD, tally, wire::Refusals::kNumbers * sizeof entry).value_or("");
  for (size_t number = 0; (number + 1) * sizeof entry <= bytes.size(); ++number) {
    std::memcpy(&entry, &bytes[number * sizeof entry], sizeof entry);
    if (entry.count <= 0) continue;
    events.push_back({"system_call_refused", jail::NameOfSystemCall(static_cast<int>(number)),
                      "no sandbox may make this call", entry.count, entry.first_at, entry.last_at});
  }
}

// The file starts with a line of names and a line of their values.
int64_t UnroutedPackets(const Fd& process) {
  const std::string text = ReadFile(process.Get(), "net/snmp").value_or("");
  const auto lines = Split(text, '\n');
  if (lines.size() < 2) return 0;
  const auto names = Split(lines[0], ' ');
  const auto values = Split(lines[1], ' ');
  const size_t column = std::ranges::find(names, "OutNoRoutes") - names.begin();
  return column < values.size() ? ParseInt(values[column]).value_or(0) : 0;
}

}  // namespace

SecurityEvents LimitEvents(jail::Cgroups::LimitHits hits) {
  return {{"limit_hit", "memory_mb", "a process was killed for lack of memory", hits.memory},
          {"limit_hit", "max_tasks", "a new process or thread was refused", hits.tasks}};
}

SecurityEvents ReadDenials(const jail::Cgroups& cgroups, const std::string& cell,
                           const std::string& tally) {
  SecurityEvents events = LimitEvents(cgroups.HitsOf(cell));
  AddRefusedCalls(tally, events);
  if (const Result<Fd> process = cgroups.OpenGuestProcess(cell)) {
    events.push_back({"connection_refused", "(unknown)",
                      "a connection or a look-up while the sandbox had no network rules",
                      UnroutedPackets(*process)});
  }
  return events;
}

}  // namespace dsec::container
