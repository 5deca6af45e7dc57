#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "cli/display/format.h"
#include "cli/display/printable.h"
#include "cli/top/views.h"

// Free text is in the last column, so that neither its length nor its width can move a figure.
namespace dsec::cli::top {
namespace {

using Rows = std::vector<Lines>;

std::string Count(const Json& item, std::string_view name) {
  return fmt::format("{:.0f}", NumberOf(item, name));
}

std::string Cpus(const Json& item) {
  return fmt::format("{:.2f}/{:g}", NumberOf(item, "cpu_use"), NumberOf(item, "cpu_limit"));
}

std::string Size(const Json& item, std::string_view name) {
  return FormatSize(NumberOf(item, name));
}

// The end of an image's name tells more than its registry does.
std::string ShortImage(std::string name) {
  constexpr size_t kMost = 24;
  constexpr std::string_view kDefaultTag = ":latest";
  if (name.ends_with(kDefaultTag)) name.resize(name.size() - kDefaultTag.size());
  return name.size() > kMost ? "..." + std::string(LastBytes(name, kMost - 3)) : name;
}

// The server has sorted already, unless the order has just been changed.
std::vector<const Json*> Busiest(const boost::json::array& items, const Question& question) {
  std::vector<std::pair<std::pair<double, double>, const Json*>> placed;
  for (const Json& item : items) {
    const double cpu = -NumberOf(item, "cpu_use");
    const double memory = -NumberOf(item, "memory");
    placed.emplace_back(question.by_memory ? std::pair(memory, cpu) : std::pair(cpu, memory),
                        &item);
  }
  std::ranges::sort(placed);
  std::vector<const Json*> busiest(std::min(placed.size(), question.limit));
  for (size_t i = 0; i < busiest.size(); ++i) busiest[i] = placed[i].second;
  return busiest;
}

std::string CpuHeading(const Question& question) { return question.by_memory ? "CPUS" : "CPUS*"; }
std::string MemoryHeading(const Question& question) {
  return question.by_memory ? "MEMORY*" : "MEMORY";
}

Rows SandboxRows(const Snapshot& snapshot, const Question& question) {
  Rows rows = {{"ID", CpuHeading(question), MemoryHeading(question), "ASKED", "STATE", "AGE",
                "IMAGE", "JOB"}};
  for (const Json* box : Busiest(ListOf(snapshot.usage, "sandboxes"), question)) {
    rows.push_back({TextOf(*box, "id"), Cpus(*box), Size(*box, "memory"),
                    Size(*box, "memory_limit"), TextOf(*box, "state"),
                    FormatAge(snapshot.taken_at - NumberOf(*box, "created_at")),
                    ShortImage(TextOf(*box, "image")), TextOf(*box, "job")});
  }
  return rows;
}

Rows JobRows(const Snapshot& snapshot, const Question& question) {
  Rows rows = {
      {"RUNNING", "PAUSED", CpuHeading(question), MemoryHeading(question), "ASKED", "JOB"}};
  for (const Json* job : Busiest(ListOf(snapshot.usage, "jobs"), question)) {
    rows.push_back({Count(*job, "running"), Count(*job, "paused"), Cpus(*job), Size(*job, "memory"),
                    Size(*job, "memory_limit"), TextOf(*job, "name")});
  }
  return rows;
}

// Those that are not ready come first, and then the most loaded.
Rows NodeRows(const Json& answer) {
  boost::json::array nodes = ListOf(answer, "nodes");
  std::ranges::stable_sort(nodes, {}, [](const Json& node) {
    return std::pair(TextOf(node, "state") == "ready", -NumberOf(node, "load"));
  });
  Rows rows = {{"NODE", "STATE", "SANDBOXES", "LOAD", "CPUS", "MEMORY", "ADDRESS"}};
  for (const Json& node : nodes) {
    rows.push_back({TextOf(node, "name"), TextOf(node, "state"),
                    Count(node, "sandboxes") + "/" + Count(node, "max_sandboxes"),
                    fmt::format("{:.0f}%", NumberOf(node, "load") * 100),
                    fmt::format("{:g}", NumberOf(node, "cpus")),
                    FormatSize(NumberOf(node, "memory_mb") * (1 << 20)), TextOf(node, "address")});
  }
  return rows;
}

Rows FaultRows(const Json& activity, double now) {
  Rows rows = {{"AGE", "FAULT", "NODE", "REQUEST", "MESSAGE"}};
  for (const Json& fault : ListOf(activity, "faults")) {
    rows.push_back({FormatAge(now - NumberOf(fault, "time")), TextOf(fault, "code"),
                    TextOf(fault, "node"), TextOf(fault, "request_id"), TextOf(fault, "message")});
  }
  return rows;
}

Result<Rows> RowsOf(View view, const Snapshot& snapshot, const Question& question) {
  if (view == View::kSandboxes) return SandboxRows(snapshot, question);
  if (view == View::kJobs) return JobRows(snapshot, question);
  const Result<Json>& answer = view == View::kNodes ? snapshot.nodes : snapshot.activity;
  if (!answer) return Fail(answer.error());
  return view == View::kNodes ? NodeRows(*answer) : FaultRows(*answer, snapshot.taken_at);
}

}  // namespace

Lines Table(View view, const Snapshot& snapshot, const Question& question) {
  Result<Rows> rows = RowsOf(view, snapshot, question);
  if (!rows) return {Printable(rows.error().message)};
  if (rows->size() == 1 && view == View::kFaults) return {"no recent faults of the platform"};
  if (rows->size() == 1) return {fmt::format("no {}", kViewNames.at(static_cast<size_t>(view)))};
  rows->resize(std::min(rows->size(), question.limit + 1));
  const std::string text = FormatTable(*rows);
  const std::vector<std::string_view> lines = Split(text, '\n');
  return {lines.begin(), lines.end() - 1};
}

std::string Report(const Snapshot& snapshot, const Question& question) {
  std::string text;
  for (const std::string& line : Summary(snapshot, question)) text += line + "\n";
  for (const View view : {View::kNodes, View::kJobs, View::kSandboxes, View::kFaults}) {
    const Lines table = Table(view, snapshot, question);
    if (table.size() == 1) continue;
    text += "\n";
    for (const std::string& line : table) text += line + "\n";
  }
  return text;
}

}  // namespace dsec::cli::top
