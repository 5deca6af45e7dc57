#include "loader/fetcher.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/clock.h"
#include "store/layout.h"

namespace dsec::loader {
namespace {

constexpr int kMostFetches = 128;
constexpr int kMostYieldingFetches = 16;
constexpr size_t kMemoryLimit = 32 << 20;
constexpr double kTick = 0.025;
constexpr double kLongestRest = 2;
// 3FS repeats for 5 s that a file is missing, even once it is there.
constexpr double kDamagePatience = 6;
// The kernel repeats a failed read, and a program goes on to its next file. Those that follow a
// failure this closely get one short try, or each would wait out the deadline again.
constexpr double kHasteWindow = 1;
constexpr double kHastyPatience = 2;

bool Urgent(Fetcher::Need need) { return need <= Fetcher::Need::kMount; }

Result<std::string> ReadFrom(const Source& source, const store::Chunk& chunk) {
  if (chunk.size != Fetcher::kIndex) return source.reader->ReadChunk(chunk);
  return source.reader->ReadIndexText(store::DigestFor(chunk.sha256));
}

}  // namespace

Fetcher::Fetcher(Cache& cache, Counters& counters) : cache_(cache), counters_(counters) {
  std::thread([this] { KeepTime(); }).detach();
}

void Fetcher::Configure(std::shared_ptr<const Source> source, double deadline) {
  const std::scoped_lock lock(mutex_);
  source_ = std::move(source);
  source_bytes_ = 0;
  deadline_ = deadline;
}

std::shared_ptr<const Source> Fetcher::CurrentSource() {
  const std::scoped_lock lock(mutex_);
  return source_;
}

void Fetcher::Deliver(Answers& answers) {
  for (const auto& [request, result] : std::exchange(answers, {})) request.done(result);
}

void Fetcher::Get(Request request) {
  const std::string hash = request.chunk.sha256;
  const bool guess = request.need == Need::kGuess;
  if (guess && cache_.Has(hash)) return;
  std::unique_lock lock(mutex_);
  const auto known = flights_.find(hash);
  FlightPtr flight = known == flights_.end() ? nullptr : known->second;
  if (request.need != Need::kPrefetch) {
    Bytes bytes = flight ? flight->bytes : nullptr;
    if (const auto held = memory_.find(hash); held != memory_.end()) bytes = held->second;
    if (bytes) {
      lock.unlock();
      if (!guess) request.done(bytes);
      return;
    }
  }
  if (flight) {
    const bool overtakes = Urgent(request.need) && !flight->urgent;
    Join(*flight, std::move(request));
    if (overtakes && flight->state == Flight::State::kQueued) Queue(flight);
    return;
  }
  flight = std::make_shared<Flight>(Flight{.chunk = request.chunk, .origin = request.origin});
  flights_.emplace(hash, flight);
  Join(*flight, std::move(request));
  lock.unlock();
  if (std::optional<std::string> cached = cache_.Get(hash)) {
    Land(flight, std::make_shared<const std::string>(std::move(*cached)), false);
    return;
  }
  lock.lock();
  Queue(flight);
  busy_.notify_one();
}

void Fetcher::Join(Flight& flight, Request request) {
  if (request.need == Need::kGuess) return;
  const double now = SteadyTime();
  const auto given_up = given_up_.find(flight.chunk.sha256);
  const double failed_at = std::max(outage_at_, given_up == given_up_.end() ? 0 : given_up->second);
  const bool hasty = request.need == Need::kRead && now - failed_at < kHasteWindow;
  double patience = request.patience > 0 ? request.patience : deadline_;
  if (hasty) patience = std::min(patience, kHastyPatience);
  flight.urgent |= Urgent(request.need);
  // Whoever has just come has not seen the store fail yet.
  if (flight.state == Flight::State::kResting && hasty) flight.due = now;
  flight.waiters.push_back({std::move(request), now, now + patience, hasty});
}

void Fetcher::Queue(const FlightPtr& flight) {
  flight->state = Flight::State::kQueued;
  (flight->urgent ? urgent_ : yielding_).push_back(flight);
  Pump();
}

void Fetcher::Pump() {
  while (!urgent_.empty() ? fetching_ < kMostFetches
                          : !yielding_.empty() && fetching_ < kMostYieldingFetches) {
    std::deque<FlightPtr>& queue = urgent_.empty() ? yielding_ : urgent_;
    const FlightPtr flight = std::move(queue.front());
    queue.pop_front();
    if (flight->state != Flight::State::kQueued) continue;  // It was in both queues.
    flight->state = Flight::State::kFetching;
    flight->due = SteadyTime() + deadline_;
    ++fetching_;
    if (flight->attempt > 0) ++counters_.fetch_retries;
    threads_.Post([this, flight, attempt = ++flight->attempt, source = source_] {
      Attempt(flight, attempt, *source);
    });
  }
}

Result<std::string> Fetcher::Fetch(const Flight& flight, const Source& source) {
  Result<std::string> bytes = ReadFrom(source, flight.chunk);
  std::unordered_set<std::string_view> tried = {source.location};
  for (const Source* older = &source;
       !bytes && flight.origin && older != flight.origin.get() && older->previous;) {
    older = older->previous.get();
    if (!tried.insert(older->location).second) continue;
    Result<std::string> again = ReadFrom(*older, flight.chunk);
    // Damage is final only if no store may yet answer.
    if (again || bytes.error().code == Code::kLayerUnavailable) bytes = std::move(again);
  }
  return bytes;
}

void Fetcher::Attempt(const FlightPtr& flight, int attempt, const Source& source) {
  Result<std::string> fetched = Fetch(*flight, source);
  const Bytes bytes = fetched ? std::make_shared<const std::string>(std::move(*fetched)) : nullptr;
  Answers answers;
  std::unique_lock lock(mutex_);
  if (flight->state != Flight::State::kFetching || flight->attempt != attempt) return;
  --fetching_;
  Count(*flight, bytes);
  if (bytes) {
    flight->state = Flight::State::kKeeping;
  } else {
    Rest(*flight, fetched.error());
    for (Waiter& waiter : flight->waiters) {
      const bool damaged = fetched.error().code == Code::kLayerUnavailable;
      if (waiter.hasty || (damaged && SteadyTime() > waiter.since + kDamagePatience)) {
        waiter.deadline = 0;
      }
    }
    Expire(*flight, SteadyTime(), answers);
  }
  Pump();
  lock.unlock();
  Deliver(answers);
  if (bytes) Land(flight, bytes, true);
}

void Fetcher::Count(const Flight& flight, const Bytes& bytes) {
  constexpr size_t kMostRemembered = 1 << 20;
  const int64_t stored = source_->reader->FetchedBytes();
  counters_.bytes_fetched += stored - std::exchange(source_bytes_, stored);
  if (!bytes) return;
  outage_at_ = 0;
  ++counters_.chunks_fetched;
  counters_.bytes_loaded += std::ssize(*bytes);
  if (fetched_.size() == kMostRemembered) fetched_.clear();
  if (!fetched_.insert(std::hash<std::string>()(flight.chunk.sha256)).second) {
    ++counters_.chunks_refetched;
  }
}

void Fetcher::Rest(Flight& flight, Error error) {
  flight.state = Flight::State::kResting;
  flight.error = std::move(error);
  const double rest = kTick * (1 << std::min(flight.attempt, 10));
  flight.due = SteadyTime() + std::min({rest, kLongestRest, deadline_ / 8});
}

// Readers go on at once, and a prefetch only when the cache has the chunk.
void Fetcher::Land(const FlightPtr& flight, const Bytes& bytes, bool fetched) {
  Answers answers;
  const auto answer = [&](bool all) {
    std::erase_if(flight->waiters, [&](Waiter& waiter) {
      if (!all && !Urgent(waiter.request.need)) return false;
      answers.emplace_back(std::move(waiter.request), bytes);
      return true;
    });
  };
  std::unique_lock lock(mutex_);
  flight->bytes = bytes;
  Remember(flight->chunk.sha256, bytes);
  if (fetched) {
    answer(false);
    lock.unlock();
    Deliver(answers);
    cache_.Put(flight->chunk.sha256, *bytes);
    lock.lock();
  }
  answer(true);
  flights_.erase(flight->chunk.sha256);
  lock.unlock();
  Deliver(answers);
}

void Fetcher::Expire(Flight& flight, double now, Answers& answers) {
  std::erase_if(flight.waiters, [&](Waiter& waiter) {
    if (now < waiter.deadline) return false;
    const bool damaged = flight.error && flight.error->code == Code::kLayerUnavailable;
    std::string reason = flight.error ? flight.error->message : "it did not answer";
    if (!damaged) {
      reason = fmt::format("the store could not be read within store.read_deadline: {}", reason);
    }
    if (waiter.request.need == Need::kRead) {
      given_up_[flight.chunk.sha256] = now;
      if (!damaged) outage_at_ = now;
    }
    answers.emplace_back(std::move(waiter.request), Fail(Code::kLayerUnavailable, reason));
    return true;
  });
}

// Deadlines are kept here, since a call to the store may never return.
void Fetcher::KeepTime() {
  std::unique_lock lock(mutex_);
  while (true) {
    busy_.wait(lock, [this] { return !flights_.empty(); });
    const double now = SteadyTime();
    Answers answers;
    std::erase_if(given_up_, [&](const auto& entry) { return now - entry.second > kHasteWindow; });
    std::erase_if(flights_, [&](const auto& entry) {
      Flight& flight = *entry.second;
      if (flight.state == Flight::State::kFetching && now >= flight.due) {
        --fetching_;
        Rest(flight, {Code::kUnavailable, "it did not answer"});
      }
      Expire(flight, now, answers);
      if (flight.state != Flight::State::kResting) return false;
      if (flight.waiters.empty()) return true;
      if (now >= flight.due) Queue(entry.second);
      return false;
    });
    Pump();
    lock.unlock();
    Deliver(answers);
    std::this_thread::sleep_for(Seconds(kTick));
    lock.lock();
  }
}

void Fetcher::Cancel(const void* owner) {
  Answers answers;
  std::unique_lock lock(mutex_);
  for (const auto& [hash, flight] : flights_) {
    std::erase_if(flight->waiters, [&](Waiter& waiter) {
      if (waiter.request.owner != owner) return false;
      answers.emplace_back(std::move(waiter.request), Fail(Code::kLayerUnavailable, "cancelled"));
      return true;
    });
  }
  lock.unlock();
  Deliver(answers);
}

void Fetcher::Remember(const std::string& hash, const Bytes& bytes) {
  if (!memory_.emplace(hash, bytes).second) return;
  memory_order_.push_back(hash);
  for (memory_size_ += bytes->size(); memory_size_ > kMemoryLimit; memory_order_.pop_front()) {
    memory_size_ -= memory_.extract(memory_order_.front()).mapped()->size();
  }
}

void Fetcher::FreeMemory() {
  const std::scoped_lock lock(mutex_);
  memory_.clear();
  memory_order_.clear();
  memory_size_ = 0;
}

}  // namespace dsec::loader
