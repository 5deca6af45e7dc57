#include "api/e2b/templates/builds.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/clock.h"

namespace dsec::e2b::templates {
namespace {

constexpr size_t kLongestLine = 4096;
constexpr int64_t kMaxUnfinished = 1024;  // Of one project.
constexpr size_t kMaxEnded = 256;
constexpr double kStartWithin = 2 * 3600;
constexpr double kKeepEnded = 24 * 3600;
constexpr double kKeepEndedAtLeast = 60;  // For the client that is polling.

std::string Wording(const Error& error) {
  const CodeInfo& code = Describe(error.code);
  if (code.fault != Fault::kPlatform) return error.message;
  return fmt::format("platform fault ({}), not the template's; build again: {}", code.name,
                     error.message);
}

}  // namespace

void BuildJournal::Say(std::string text, bool is_error) {
  if (!partial_.empty()) EndLine();
  lines_.push_back({WallTime(), std::move(text), is_error});
}

void BuildJournal::Print(std::string_view bytes) {
  for (const char c : bytes) {
    if (room_ <= 0) return;
    const bool starts_character = (c & 0xc0) != 0x80;
    if (c == '\n' || partial_.size() >= kLongestLine + (starts_character ? 0 : 3)) EndLine();
    if (c != '\n' && room_ > 0) partial_ += c;
  }
}

void BuildJournal::EndLine() {
  room_ -= static_cast<int64_t>(sizeof(Line) + partial_.size());
  lines_.push_back({WallTime(), std::exchange(partial_, {})});
  if (room_ <= 0) lines_.push_back({WallTime(), "(output beyond 1 MiB is left out)"});
}

std::string_view NameOf(Status status) {
  constexpr std::array<std::string_view, 4> kNames = {"waiting", "building", "ready", "error"};
  return kNames.at(static_cast<size_t>(status));
}

void Build::End(const Result<>& outcome) {
  status = outcome ? Status::kReady : Status::kError;
  ended_at = WallTime();
  files.reset();
  if (!outcome) reason = Wording(outcome.error());
  journal.Say(outcome ? "The template is ready" : reason, !outcome);
}

Result<std::shared_ptr<Build>> Builds::Add(std::string project, Record record,
                                           std::vector<std::string> tags) {
  Sweep();
  const auto unfinished = [&](const auto& build) {
    return build->project == project && !build->Ended();
  };
  if (std::ranges::count_if(builds_, unfinished) >= kMaxUnfinished) {
    return Fail(Code::kRateLimited,
                fmt::format("the project has {} unfinished builds", kMaxUnfinished));
  }
  auto files = std::make_shared<Files>();
  for (const auto& other : Of(project, record.id)) {
    if (other->files) files = other->files;
  }
  return builds_.emplace_front(std::make_shared<Build>(Build{.project = std::move(project),
                                                             .record = std::move(record),
                                                             .tags = std::move(tags),
                                                             .created_at = WallTime(),
                                                             .files = std::move(files)}));
}

std::shared_ptr<Build> Builds::Find(const std::string& project, const std::string& id,
                                    const std::string& build) const {
  const auto found = std::ranges::find_if(builds_, [&](const auto& one) {
    return one->record.build == build && one->project == project && one->record.id == id;
  });
  return found == builds_.end() ? nullptr : *found;
}

std::vector<std::shared_ptr<Build>> Builds::Of(const std::string& project,
                                               const std::string& id) const {
  std::vector<std::shared_ptr<Build>> found;
  std::ranges::copy_if(builds_, std::back_inserter(found), [&](const auto& build) {
    return build->project == project && !build->deleted && (id.empty() || build->record.id == id);
  });
  return found;
}

bool Builds::Delete(const std::string& project, const std::string& id) {
  const auto builds = Of(project, id);
  for (const auto& build : builds) {
    build->deleted = true;
    if (build->status != Status::kWaiting) continue;
    build->End(Fail(Code::kConflict, "the template was deleted"));
  }
  return !builds.empty();
}

void Builds::Sweep() {
  const double now = WallTime();
  size_t ended = 0;
  for (auto at = builds_.begin(); at != builds_.end();) {
    Build& build = **at;
    if (build.status == Status::kWaiting && now > build.created_at + kStartWithin) {
      build.End(Fail(Code::kConflict, "the build was not started within two hours"));
    }
    if (build.Ended()) ++ended;
    const double keep = ended > kMaxEnded ? kKeepEndedAtLeast : kKeepEnded;
    at = build.Ended() && now > build.ended_at + keep ? builds_.erase(at) : std::next(at);
  }
}

}  // namespace dsec::e2b::templates
