#include "backend/container/reclaim.h"

#include <sys/sysinfo.h>

#include <algorithm>
#include <csignal>
#include <ctime>

#include "backend/container/gauges.h"
#include "base/files.h"
#include "jail/cgroup_files.h"

namespace dsec::container {
namespace {

using jail::CgroupPaths;
using jail::Set;

// The first sandbox to read a layer's page is charged with it, so a small cache is mostly what the
// others use too.
constexpr int64_t kCacheLeft = 32 << 20;
constexpr int64_t kLargestStep = 8 << 20;
constexpr int64_t kTrifle = 64 << 10;
constexpr int kMostIdleSteps = 8;

bool HasFreeSwap() {
  struct sysinfo host{};
  return sysinfo(&host) == 0 && host.freeswap > 0;
}

// v1 has no memory.reclaim. Its force_empty takes the coldest pages until none is left or a signal
// comes. Lowering the limit in its place could get a running process killed.
Result<> EmptyFor(const std::string& group, int64_t nanoseconds) {
  const struct sigaction interrupt{.__sigaction_handler = {[](int) {}}};
  DSEC_TRY(Sys(sigaction(SIGRTMIN, &interrupt, nullptr), "catch a timer's signal"));
  DSEC_LET(const Fd file, OpenAt(AT_FDCWD, group + "/memory.force_empty", O_WRONLY));
  sigevent event{.sigev_signo = SIGRTMIN, .sigev_notify = SIGEV_THREAD_ID};
  event._sigev_un._tid = gettid();
  timer_t timer{};
  DSEC_TRY(Sys(timer_create(CLOCK_MONOTONIC, &event, &timer), "make a timer"));
  // It repeats, in case the first signal comes before the write.
  const itimerspec times{{0, nanoseconds}, {0, nanoseconds}};
  Result<> done = Sys(timer_settime(timer, 0, &times, nullptr), "set a timer");
  if (done && write(file.Get(), "1", 1) < 0 && errno != EINTR) done = SystemFailure("empty", group);
  timer_delete(timer);
  return done;
}

// Takes about `bytes`. `effort` counts the steps before this one that took nothing.
Result<> TakeStep(const CgroupPaths& cell, int64_t bytes, int effort) {
  if (cell.Hybrid()) {
    constexpr int64_t kNanosecondsAByte = 2;
    constexpr int64_t kShortest = 500'000;
    constexpr int64_t kLongest = 100'000'000;
    return EmptyFor(cell.memory,
                    std::min(std::max(bytes * kNanosecondsAByte, kShortest) << effort, kLongest));
  }
  Result<> taken = Set(cell.unified + "/work", "memory.reclaim", bytes);
  return !taken && taken.error().system_error == EAGAIN ? Ok() : taken;
}

Result<> TakeSteps(const CgroupPaths& cell, const Backend::ReclaimOrder& order) {
  const int64_t goal = ResidentOf(cell) - order.bytes;
  for (int idle_steps = 0; idle_steps < kMostIdleSteps && !order.cancelled;) {
    DSEC_LET(const MemoryUsage now, MemoryOf(cell));
    const int64_t takeable =
        (HasFreeSwap() ? now.anonymous : 0) + std::max<int64_t>(now.cache - kCacheLeft, 0);
    const int64_t wanted = std::min({takeable, now.resident - goal, kLargestStep});
    if (wanted < kTrifle) break;
    DSEC_TRY(TakeStep(cell, wanted, idle_steps));
    idle_steps = now.resident - ResidentOf(cell) < kTrifle ? idle_steps + 1 : 0;
  }
  return {};
}

}  // namespace

Result<> ReclaimFrom(const CgroupPaths& cell, const Backend::ReclaimOrder& order) {
  if (cell.Hybrid()) {
    // Processes' pages go before those of files, which may be shared.
    constexpr int64_t kMostSwappiness = 200;
    const int64_t usual = jail::NumberIn(cell.memory, "../memory.swappiness");
    DSEC_TRY(Set(cell.memory, "memory.swappiness", kMostSwappiness));
    Result<> taken = TakeSteps(cell, order);
    DSEC_TRY(Set(cell.memory, "memory.swappiness", usual));
    return taken;
  }
  // v2 has no limit on memory and swap together, so a workload may not swap by itself.
  const std::string work = cell.unified + "/work";
  Result<> opened = Set(work, "memory.swap.max", jail::NumberIn(work, "memory.max"));
  if (!opened && !jail::Missing(opened)) return opened;
  Result<> taken = TakeSteps(cell, order);
  if (opened) DSEC_TRY(Set(work, "memory.swap.max", 0));
  return taken;
}

}  // namespace dsec::container
