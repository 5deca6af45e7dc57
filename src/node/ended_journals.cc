#include "node/ended_journals.h"

#include <sys/stat.h>

#include <algorithm>

#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"

namespace dsec::node {
namespace {

int64_t RoomOf(const struct stat& status) {
  constexpr int64_t kBlock = 4096;
  return (status.st_size + kBlock - 1) / kBlock * kBlock;
}

}  // namespace

Result<std::deque<EndedJournals::Kept>> EndedJournals::Survey() const {
  DSEC_LET(const auto names, ListDir(AT_FDCWD, folder_));
  std::deque<Kept> found;
  for (const std::string& id : names) {
    struct stat status{};
    if (stat((folder_ + id).c_str(), &status) != 0) continue;
    found.push_back({id, static_cast<double>(status.st_mtime + 1), RoomOf(status)});
  }
  std::ranges::sort(found, {}, &Kept::ended_at);
  return found;
}

Task<> EndedJournals::Run(std::function<bool(const std::string& id)> is_live) {
  const double start = WallTime();
  const auto survey = [this] { return Survey(); };
  Result<std::deque<Kept>> found = co_await workers_.Run(survey);
  if (!found) log::IfFailed("list ended sandboxes' journals", Fail(found.error()));
  for (; found && !found->empty(); found->pop_back()) {
    Kept& one = found->back();
    one.ended_at = std::min(one.ended_at, start);
    if (is_live(one.id) || !ended_at_.try_emplace(one.id, one.ended_at).second) continue;
    room_ += one.room;
    kept_.push_front(std::move(one));
  }
  while (true) {
    Trim();
    constexpr double kLeastPause = 0.1;
    const double due = kept_.empty() ? kForever : kept_.front().ended_at + settings_.keep_ended;
    co_await first_kept_.Wait(std::max(due - WallTime(), kLeastPause));
  }
}

int64_t EndedJournals::Keep(const std::string& id) {
  const std::string path = folder_ + id;
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return 0;
  if (ended_at_.contains(id)) return status.st_size;
  log::IfFailed("date a journal",
                Sys(utimensat(AT_FDCWD, path.c_str(), nullptr, 0), "touch", path));
  if (kept_.empty()) first_kept_.NotifyAll();
  kept_.push_back({id, ended_at_[id] = WallTime(), RoomOf(status)});
  room_ += kept_.back().room;
  Trim();
  return status.st_size;
}

void EndedJournals::Trim() {
  for (; !kept_.empty(); kept_.pop_front()) {
    const Kept& oldest = kept_.front();
    const bool young = oldest.ended_at + settings_.keep_ended > WallTime();
    if (young && room_ <= settings_.ended_journals_mb << 20) return;
    room_ -= oldest.room;
    const auto current = ended_at_.find(oldest.id);
    if (current == ended_at_.end() || current->second != oldest.ended_at) continue;
    ended_at_.erase(current);
    workers_.Post([path = folder_ + oldest.id] {
      log::IfFailed("remove a journal", RemoveTree(AT_FDCWD, path));
    });
  }
}

}  // namespace dsec::node
