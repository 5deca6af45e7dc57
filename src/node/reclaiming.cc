#include "node/reclaiming.h"

#include <algorithm>

namespace dsec::node {
namespace {

// In bytes a second, at which a slow disk gives pages back. It bounds what the node can be blamed
// for, or a workload could thrash within its own limit to turn any timeout into a platform fault.
constexpr double kSlowestReturn = 10 << 20;

Task<> ReclaimInTurn(std::shared_ptr<Sandbox> box) {
  DSEC_CO_LET(const Gate::Pass turn, co_await box->host.background_reclaim.Enter(kForever));
  if (!Paused(*box) || box->drained) co_return Ok();
  const Result<Reclaimed> taken = co_await Reclaim(box, kAllMemory);
  co_return taken || !Alive(*box) ? Ok() : Fail(taken.error());
}

}  // namespace

Task<Reclaimed> Reclaim(std::shared_ptr<Sandbox> box, int64_t bytes) {
  Backend& backend = box->host.backend;
  const std::string handle = box->record.handle;
  const int64_t entries = box->entries;
  const Turns::Turn turn = co_await box->host.turns.Take("reclaim " + handle);
  Backend::ReclaimOrder order{.bytes = bytes, .cancelled = box->entries != entries};
  const auto take = [&]() -> Result<Reclaimed> {
    Reclaimed reclaimed;
    DSEC_LET(reclaimed.before, backend.MeasureMemory(handle));
    DSEC_TRY(backend.Reclaim(handle, order));
    DSEC_LET(reclaimed.after, backend.MeasureMemory(handle));
    return reclaimed;
  };
  box->reclaiming = &order;
  const Result<Reclaimed> taken = co_await box->host.reclaimers.Run(take);
  box->reclaiming = nullptr;
  if (!Alive(*box)) co_return Ended(box->record.info);
  if (!taken) co_return Fail("reclaim the sandbox's memory", taken.error());
  box->drained = bytes == kAllMemory && !order.cancelled && taken->after.anonymous < kWorthTaking;
  box->swapped = std::max(box->swapped, taken->after.swap);
  if (box->place.ticket) box->place.ticket->load.NoteMemory(taken->after);
  const int64_t freed = std::max<int64_t>(taken->before.resident - taken->after.resident, 0);
  box->reclaimed = std::min(box->reclaimed + freed, box->record.info.limits.memory_mb << 20);
  co_return taken;
}

void ReclaimLater(std::shared_ptr<Sandbox> box) {
  Loop& loop = box->host.loop;
  loop.Start("reclaim a paused sandbox's memory", ReclaimInTurn(std::move(box)));
}

std::string LackOfSwap(const NodeMemory& memory) {
  constexpr int64_t kNextToNothing = 1 << 20;
  if (memory.swap_total == 0) return R"(the node has no swap; set memory.swap to "zram" or "file")";
  return memory.swap_free < kNextToNothing ? "the node's swap is full; see memory.swap_mb" : "";
}

void NoteSwap(Sandbox& box, int64_t swap) {
  if (swap <= box.swapped) return;
  box.reclaimed += swap - box.swapped;
  box.swapped = swap;
}

double BlameForSwapping(Sandbox& box, double cpu_time) {
  constexpr double kBytesACpuSecond = 300 << 20;  // As slow as zram is to decompress them.
  if (box.swapped == 0) return 0;
  const Result<MemoryUsage> now = box.host.backend.MeasureMemory(box.record.handle);
  if (!now || now->swap >= box.swapped) return 0;
  const int64_t returned = std::exchange(box.swapped, now->swap) - now->swap;
  return std::min(static_cast<double>(returned) / kBytesACpuSecond, cpu_time);
}

double BlameForMemory(Sandbox& box, double began, double memory_wait, double io_wait) {
  if (box.host.admission.ShortAt() >= began) return memory_wait;
  const double owed = static_cast<double>(box.reclaimed) / kSlowestReturn;
  const double blamed = std::clamp(std::max(memory_wait, io_wait), 0.0, owed);
  box.reclaimed = static_cast<int64_t>((owed - blamed) * kSlowestReturn);
  return blamed;
}

}  // namespace dsec::node
