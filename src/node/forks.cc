#include <fmt/format.h>

#include <algorithm>

#include "base/clock.h"
#include "base/log.h"
#include "base/sha256.h"
#include "base/text.h"
#include "node/capture.h"
#include "node/checks.h"
#include "node/link.h"
#include "node/masking.h"
#include "node/sandboxes.h"

// The part of Sandboxes that makes copies.
namespace dsec::node {
namespace {

// A kind of record in the store: the copies whose records are being written, as a format and ids
// on lines. What it lists after a crash was never answered.
constexpr const char* kForking = "forking";
constexpr std::string_view kForkingFormat = "dsec fork 1";

constexpr int kMaxCopies = 1000;

Result<> CheckFork(int count, const NodeSettings& settings) {
  if (count < 1 || count > kMaxCopies) {
    return Fail(Code::kInvalidArgument, fmt::format("count must be from 1 to {}", kMaxCopies));
  }
  if (count < settings.max_sandboxes) return {};
  return Fail(Code::kLimitExceeded,
              fmt::format("a sandbox and {} copies are more than node.max_sandboxes, which is {}",
                          count, settings.max_sandboxes));
}

// Runs all to their end, side by side, and returns the first failure.
Task<> RunAll(Loop& loop, std::vector<Task<>> tasks) {
  struct Tally {
    size_t left = 0;
    Result<> result;
    Condition done;
  };
  const auto run = [](Task<> task, Tally& tally) -> Task<> {
    Result<> result = co_await std::move(task);
    if (tally.result) tally.result = std::move(result);
    if (--tally.left == 0) tally.done.NotifyAll();
    co_return Ok();
  };
  Tally tally{.left = tasks.size()};
  for (Task<>& task : tasks) loop.Start("start a copy", run(std::move(task), tally));
  while (tally.left > 0) co_await tally.done.Wait();
  co_return tally.result;
}

}  // namespace

Task<std::vector<SandboxInfo>> Sandboxes::Fork(SandboxRef ref, std::string op_id, int count,
                                               bool memory) {
  DSEC_CO_LET(op_id, CheckOpId(op_id));
  DSEC_CO_TRY(CheckFork(count, host_.settings.node));
  // With line breaks, which no create's op_id has.
  std::vector<std::string> ids;
  ids.reserve(count);
  for (int i = 0; i < count; ++i) {
    ids.push_back(IdFor(ref.caller, fmt::format("{}\n{}\n{}", op_id, i, ref.id)));
  }
  const std::string request = Sha256Hex(fmt::format("fork {}{}", count, memory ? " memory" : ""));
  const Turns::Turn turn = co_await creating_.Take(ids.front());

  std::vector<SandboxInfo> copies;
  for (const std::string& id : ids) {
    const SandboxRef copy{ref.caller, id};
    DSEC_CO_LET(std::optional<Record> earlier, co_await Find(copy));
    if (earlier && earlier->request != request) co_return wire::Clash(op_id);
    if (earlier) copies.push_back(std::move(earlier->info));
  }
  if (copies.size() == ids.size()) co_return copies;
  if (!copies.empty()) {
    co_return Fail(Code::kResultExpired, "some of this fork's copies ended too long ago");
  }
  DSEC_CO_LET(const Use original, co_await Enter(ref));
  if (original->record.info.worker) {
    co_return Fail(Code::kUnsupported, "a worker cannot be forked: its key is its own");
  }
  if (memory && !IsMachine(*original)) {
    co_return Fail(
        Code::kUnsupported,
        R"(memory=true needs the backend "microvm" or "vm": a container's fork copies files, and no processes)");
  }
  DSEC_CO_LET(copies, co_await Copy(original, ref.caller, ids, request, memory));
  const Operation operation{"fork", op_id,
                            JsonObject().Add("count", count).Add("memory", memory).Finish()};
  const Json result = JsonObject().Add("sandboxes", ids).Finish();
  co_await original->journal.Note(operation, result.text);
  log::Info(
      "forked",
      {{"sandbox", ref.id}, {"copies", int64_t{count}}, {"request_id", ref.caller.request_id}});
  co_return copies;
}

// One fork at a time, or two could each hold half of the places that both need.
Task<std::vector<Place>> Sandboxes::TakePlaces(const SandboxInfo& like, size_t count) {
  const double deadline = SteadyTime() + host_.settings.node.create_queue_timeout;
  DSEC_CO_LET(const Gate::Pass turn,
              co_await gathering_.Enter(host_.settings.node.create_queue_timeout));
  std::vector<Place> places;
  while (places.size() < count) {
    DSEC_CO_LET(Place place, co_await TakePlace(like, deadline));
    places.push_back(std::move(place));
  }
  co_return places;
}

Task<std::vector<SandboxInfo>> Sandboxes::Copy(Use original, Caller caller,
                                               std::vector<std::string> ids, std::string request,
                                               bool memory) {
  DSEC_CO_LET(const StringMap* secrets, co_await SecretsOf(*original));
  const Holding wanted = Holding().Add(Holding::Of(original->record.info.limits), std::ssize(ids));
  DSEC_CO_LET(const auto allowed, co_await host_.allowance->Admit(caller.project, wanted, nullptr));
  DSEC_CO_LET(std::vector<Place> places, co_await TakePlaces(original->record.info, ids.size()));
  Record record = original->record;
  record.request = std::move(request);
  record.forked_from = record.info.id;
  const SandboxSpec spec{.secrets = *secrets,
                         .ready = Revealed(record.ready, *secrets),
                         .ready_timeout = record.ready_timeout};
  Blueprint blueprint{.plan = {.backend = record.info.backend,
                               .layers = record.layer_digests,
                               .limits = record.info.limits,
                               .latency = IsLatency(*original),
                               .files = record.laid_over},
                      .context = record.image.context,
                      .start = Revealed(record.start, *secrets),
                      .running = memory};
  DSEC_CO_LET(blueprint.plan.origin, co_await Capture(original, memory));

  std::vector<std::shared_ptr<Sandbox>> copies(ids.size());
  std::vector<Task<>> launches;
  for (size_t i = 0; i < ids.size(); ++i) {
    record.info.id = ids[i];
    launches.push_back(Launch(record, std::move(places[i]), spec, blueprint, copies[i]));
  }
  Result<> made = co_await RunAll(host_.loop, std::move(launches));
  if (made) made = CheckWorker(caller);
  if (made) made = co_await RecordCopies(copies);
  std::vector<SandboxInfo> infos;
  for (const std::shared_ptr<Sandbox>& copy : copies) {
    if (!copy) continue;
    if (!made) {
      Abandon(*copy);
      continue;
    }
    Publish(copy);
    infos.push_back(copy->record.info);
  }
  if (!made) co_return Unseen(made.error());
  co_return infos;
}

// All or none, also across a crash.
Task<> Sandboxes::RecordCopies(const std::vector<std::shared_ptr<Sandbox>>& copies) {
  const SandboxInfo& first = copies.front()->record.info;
  StateStore::Record list{{first.project, kForking, first.id}, std::string(kForkingFormat)};
  for (const auto& copy : copies) list.value += "\n" + copy->record.info.id;
  DSEC_CO_TRY(co_await host_.store.Put(list.key, list.value, std::nullopt));
  Result<> recorded;
  for (size_t i = 0; recorded && i < copies.size(); ++i) recorded = co_await Remember(*copies[i]);
  if (recorded) {
    const Result<bool> deleted = co_await host_.store.Delete(list.key);
    if (deleted) co_return Ok();
    recorded = Fail(deleted.error());
  }
  const Result<> forgotten = co_await ForgetCopies(list);
  log::IfFailed("forget a failed fork", forgotten);
  co_return recorded;
}

Task<> Sandboxes::ForgetCopies(StateStore::Record list) {
  const std::vector<std::string_view> lines = Split(list.value, '\n');
  if (lines.front() != kForkingFormat) {
    co_return Fail(Code::kInternal, "the record of a fork is damaged, or from a newer dsec");
  }
  for (size_t i = 1; i < lines.size(); ++i) {
    const StateStore::Key key{list.key.project, kLive, std::string(lines[i])};
    DSEC_CO_TRY(co_await host_.store.Delete(key));
  }
  DSEC_CO_TRY(co_await host_.store.Delete(list.key));
  co_return Ok();
}

Task<> Sandboxes::ForgetUnfinishedForks() {
  DSEC_CO_LET(const auto lists, co_await host_.store.List("", kForking));
  for (const StateStore::Record& list : lists) DSEC_CO_TRY(co_await ForgetCopies(list));
  co_return Ok();
}

}  // namespace dsec::node
