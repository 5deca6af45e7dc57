#include "machine/agent/limit_watch.h"

#include <sys/statfs.h>

#include "base/files.h"
#include "base/text.h"

namespace dsec::machine {
namespace {

int64_t CountIn(const Fd& events, std::string_view key) {
  constexpr size_t kLongest = 256;
  std::array<char, kLongest> text{};
  const ssize_t size = events ? pread(events.Get(), text.data(), text.size(), 0) : 0;
  return NumberAfter({text.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))}, key)
      .value_or(0);
}

bool IsFull(const Fd& disk) {
  constexpr uint64_t kLeastRoom = 256 << 10;
  struct statfs room{};
  return disk && fstatfs(disk.Get(), &room) == 0 && room.f_bavail * room.f_bsize < kLeastRoom;
}

}  // namespace

LimitWatch::LimitWatch(const Fd& work)
    : memory_(openat(work.Get(), "memory.events", O_RDONLY | O_CLOEXEC)),
      tasks_(openat(work.Get(), "pids.events", O_RDONLY | O_CLOEXEC)) {}

std::optional<Message> LimitWatch::News(const Fd& disk) {
  const bool was_full = std::exchange(full_, IsFull(disk));
  const Hits now = {CountIn(memory_, "oom_kill"), CountIn(tasks_, "max"),
                    told_.back() + (full_ && !was_full ? 1 : 0)};
  if (now == told_) return std::nullopt;
  Message news(Frame::kHits);
  for (size_t i = 0; i < now.size(); ++i) news.AddInt(Part::kCount, now.at(i) - told_.at(i));
  told_ = now;
  return news;
}

}  // namespace dsec::machine
