#include "backend/fncall/lanes.h"

#include "base/clock.h"
#include "metrics/catalog.h"

namespace dsec::fncall {
namespace {

// Making a chamber takes longer than a short call, so a busy pool keeps this many under way.
constexpr int kAhead = 8;

Failure Stopping() { return Fail(Code::kUnavailable, "the server is stopping"); }

}  // namespace

Lanes::Lanes(Loop& loop, LayerMounts& mounts, std::unique_ptr<Site> site, int max_running)
    : loop_(loop),
      mounts_(mounts),
      site_(std::move(site)),
      max_lanes_(std::min((2 * max_running) + 16, jail::kCallSlots / 2)),
      places_("a place within call.max_running", max_running, site_->settings.call.max_queued),
      // A lane needs one at a time, and a job must not wait behind a lane that waits for the store.
      workers_(max_lanes_ + max_running) {}

Task<JobResult> Lanes::Run(const LaneKind& kind, const Job& job) {
  DSEC_CO_LET(const Gate::Pass place,
              co_await metrics::Enter(places_, kForever, metrics::All().queued_calls));
  if (job.wanted && !job.wanted()) co_return Fail(Code::kInvalidArgument, "the client has gone");
  PoolPtr& slot = pools_[kind];
  if (!slot) slot = std::make_shared<Pool>(Pool{.kind = kind});
  const PoolPtr pool = slot;
  // Whatever killed one ready lane may have killed them all.
  for (int tries = std::ssize(pool->ready) + pool->coming + 2;; --tries) {
    ++pool->busy;
    Result<std::unique_ptr<Lane>> lane = co_await Take(pool);
    const auto run = [&] { return (*lane)->Run(job); };
    Result<JobResult> result = Fail(lane ? Error() : lane.error());
    if (lane) result = co_await workers_.Run(run);
    --pool->busy;
    if (closing_) result = CutShort(job, Stopping().value());  // It may have been killed.
    if (result) {
      ++pool->coming;
      loop_.Start("prepare a call's sandbox", MakeReady(pool, std::move(*lane)));
    } else if (lane) {
      Discard(std::move(*lane));
    }
    if (!std::exchange(shrinking_, true)) loop_.Start("shrink pools", Shrink());
    if (result || result.error().code != Code::kUnavailable || tries == 1) co_return result;
  }
}

Task<std::unique_ptr<Lane>> Lanes::Take(PoolPtr pool) {
  while (pool->ready.empty() && pool->coming > pool->Waiting()) {
    // Waiting shows that the pool is too small.
    if (pool->coming < kAhead + pool->Waiting() && lanes_ < max_lanes_) {
      ++pool->coming;
      loop_.Start("add to a pool", MakeReady(pool, nullptr));
    }
    co_await pool->changed.Wait();
  }
  if (closing_) co_return Stopping();
  if (pool->ready.empty()) co_return co_await Open(pool);
  std::unique_ptr<Lane> lane = std::move(pool->ready.back().lane);
  pool->ready.pop_back();
  co_return lane;
}

Task<std::unique_ptr<Lane>> Lanes::Open(PoolPtr pool) {
  if (++lanes_ > max_lanes_) DiscardOldest(kForever);
  Result<MountedLayers> layers = co_await mounts_.AcquireAll(pool->kind.layers);
  const auto open = [&]() -> Result<std::unique_ptr<Lane>> {
    if (!layers) return Fail(layers.error());
    return Lane::Open(*site_, pool->kind, std::move(*layers));
  };
  auto lane = co_await workers_.Run(open);
  if (!lane) --lanes_;
  fewer_.NotifyAll();
  co_return lane;
}

Task<> Lanes::MakeReady(PoolPtr pool, std::unique_ptr<Lane> lane) {
  Result<> made;
  if (lane) {
    const auto prepare = [&] { return lane->Prepare(); };
    made = co_await workers_.Run(prepare);
  } else if (auto opened = co_await Open(pool); opened) {
    lane = std::move(*opened);
  } else {
    made = Fail(opened.error());
  }
  --pool->coming;
  if (made && !closing_) {
    pool->ready.push_back({std::move(lane), SteadyTime()});
  } else if (lane) {
    Discard(std::move(lane));
  }
  pool->changed.NotifyOne();
  co_return made;
}

void Lanes::Discard(std::unique_ptr<Lane> lane) {
  loop_.Start("remove a lane", Destroy(std::move(lane)));
}

Task<> Lanes::Destroy(std::unique_ptr<Lane> lane) {
  const auto destroy = [&] {
    lane.reset();
    return Ok();
  };
  const Result<> destroyed = co_await workers_.Run(destroy);
  --lanes_;
  fewer_.NotifyAll();
  co_return destroyed;
}

// False if no lane has been ready since before `before`.
bool Lanes::DiscardOldest(double before) {
  std::vector<Ready>* oldest = nullptr;
  for (const auto& [kind, pool] : pools_) {
    if (pool->ready.empty() || pool->ready.front().since >= before) continue;
    oldest = &pool->ready;
    before = oldest->front().since;
  }
  if (oldest == nullptr) return false;
  Discard(std::move(oldest->front().lane));
  oldest->erase(oldest->begin());
  return true;
}

Task<> Lanes::Shrink() {
  const double keep = site_->settings.call.keep_warm;
  while (!pools_.empty()) {
    co_await Sleep(std::clamp(keep / 4, 0.05, 5.0));
    while (DiscardOldest(SteadyTime() - keep)) {
    }
    std::erase_if(pools_, [](const auto& entry) {
      const Pool& pool = *entry.second;
      return pool.ready.empty() && pool.coming + pool.busy == 0;
    });
  }
  shrinking_ = false;
  co_return Ok();
}

Task<> Lanes::Close() {
  closing_ = true;
  while (DiscardOldest(kForever)) {
  }
  site_->KillLanes();
  while (lanes_ > 0) co_await fewer_.Wait();
  co_return Ok();
}

}  // namespace dsec::fncall
