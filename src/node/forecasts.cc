#include "node/forecasts.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "base/message.h"
#include "node/load.h"

namespace dsec::node {

struct Forecasts::History {
  struct Sample {
    uint64_t sandbox = 0;
    Need need;
  };

  std::string name;
  std::deque<Sample> samples;
  Need usual;  // Of the samples.
  // The evidence that those can be believed.
  int64_t complete = 0;
  int64_t largest = 0;
  double calm = 0;  // Seconds watched since anything outgrew `largest`.

  double watched_until = 0;
  uint64_t looked_up_at = 0;
  bool changed = false;
};

namespace {

using History = Forecasts::History;

constexpr size_t kOfJob = 1;  // In a Subject.
constexpr size_t kMostSamples = 32;
constexpr size_t kEnoughSamples = 3;
constexpr size_t kMostHistories = 30'000;
constexpr double kHalvingsToTrust = 10;

// Stored numbers. The kind is the format's version.
enum class HistoryKind : uint8_t { kFirst = 1 };
enum class HistoryTag : uint8_t {
  kComplete = 1,
  kLargest = 2,
  kMemory = 3,
  kCpus = 4,
  kGrowth = 5
};

// The mean would do for a great many sandboxes. The deviation covers a few.
template <typename Number>
Number MeanAndDeviation(const History& history, Number Need::* member) {
  double sum = 0;
  double squares = 0;
  for (const History::Sample& sample : history.samples) {
    const auto value = static_cast<double>(sample.need.*member);
    sum += value;
    squares += value * value;
  }
  const auto count = static_cast<double>(std::max<size_t>(history.samples.size(), 1));
  const double mean = sum / count;
  return static_cast<Number>(mean + std::sqrt(std::max((squares / count) - (mean * mean), 0.0)));
}

void Summarise(History& history) {
  history.usual = {MeanAndDeviation(history, &Need::memory), MeanAndDeviation(history, &Need::cpus),
                   MeanAndDeviation(history, &Need::grows_for)};
}

// False if nothing worth storing has changed.
bool Learn(History& history, uint64_t sandbox, Need need, bool complete) {
  const bool record = Load::Outgrows(need.memory, history.largest);
  if (record) {
    history.largest = need.memory;
    history.calm = 0;
  }
  history.complete += complete ? 1 : 0;
  const auto own = std::ranges::find(history.samples, sandbox, &History::Sample::sandbox);
  const bool surprise = Load::Outgrows(need.memory, history.usual.memory);
  if (own != history.samples.end()) {
    own->need = need;
  } else if (complete || surprise) {
    history.samples.push_back({sandbox, need});
    if (history.samples.size() > kMostSamples) history.samples.pop_front();
  } else {
    return record;
  }
  Summarise(history);
  return complete || surprise || record;
}

}  // namespace

std::shared_ptr<History> Forecasts::Named(const std::string& name) {
  if (++lookups_ % 1024 == 0 && histories_.size() >= kMostHistories) {
    std::erase_if(histories_, [this](const auto& named) {
      const bool unused = named.second.use_count() == 1 &&
                          named.second->looked_up_at + (kMostHistories / 2) < lookups_;
      if (unused) dropped_.push_back(named.first);
      return unused;
    });
  }
  std::shared_ptr<History>& history = histories_[name];
  if (!history) history = std::make_shared<History>(History{.name = name});
  history->looked_up_at = lookups_;
  return history;
}

// No name holds a NUL. A worker is unlike the rest of its job.
Forecasts::Subject Forecasts::SubjectOf(const SandboxInfo& info) {
  const std::string job = info.project + '\0' + (info.worker ? "worker:" : "job:") + info.job;
  const std::string image = std::string(1, '\0') +
                            (info.backend == "container" ? "image" : info.backend) + ":" +
                            info.image;
  return {Named(job + image), Named(job), Named(info.project + image)};
}

Forecasts::Forecast Forecasts::Predict(const Subject& subject, const Limits& limits) const {
  Need need;
  for (const auto& history : subject) {
    const Need& usual = history->usual;
    need = {std::max(need.memory, usual.memory), std::max(need.cpus, usual.cpus),
            std::max(need.grows_for, usual.grows_for)};
    if (history->samples.size() >= kEnoughSamples) break;
  }
  const int64_t limit = limits.memory_mb << 20;
  need.memory = std::min(need.memory, limit);
  need.cpus = std::min(need.cpus, limits.cpus);
  const History& job = *subject[kOfJob];
  const double halvings =
      (kHalvingsToTrust * job.calm / trust_after_) + static_cast<double>(job.complete);
  const auto guess = static_cast<int64_t>(static_cast<double>(limit) * std::exp2(-halvings));
  return {need, std::max(need.memory, guess)};
}

double Forecasts::WatchedUntil(const Subject& subject) { return subject[kOfJob]->watched_until; }

void Forecasts::Observe(const Subject& subject, uint64_t sandbox, Need need, bool complete) {
  for (const auto& history : subject) {
    if (Learn(*history, sandbox, need, complete) && !std::exchange(history->changed, true)) {
      changed_.push_back(history);
    }
  }
}

void Forecasts::Watch(const Subject& subject, double since, double now) {
  History& job = *subject[kOfJob];
  job.calm += std::max(now - std::max(since, job.watched_until), 0.0);
  job.watched_until = now;
}

std::vector<std::pair<std::string, std::string>> Forecasts::TakeChanges() {
  std::vector<std::pair<std::string, std::string>> changes;
  for (std::string& name : std::exchange(dropped_, {})) changes.emplace_back(std::move(name), "");
  for (const auto& history : std::exchange(changed_, {})) {
    history->changed = false;
    Message message(HistoryKind::kFirst);
    message.AddInt(HistoryTag::kComplete, history->complete)
        .AddInt(HistoryTag::kLargest, history->largest);
    for (const auto& [sandbox, need] : history->samples) {
      message.AddInt(HistoryTag::kMemory, need.memory)
          .AddSeconds(HistoryTag::kCpus, need.cpus)
          .AddSeconds(HistoryTag::kGrowth, need.grows_for);
    }
    changes.emplace_back(history->name, message.Bytes());
  }
  return changes;
}

Result<> Forecasts::Restore(const std::string& name, std::string value) {
  DSEC_LET(const Message message, Message::Parse(std::move(value)));
  const std::vector<int64_t> memory = message.Ints(HistoryTag::kMemory);
  const std::vector<int64_t> cpus = message.Ints(HistoryTag::kCpus);
  const std::vector<int64_t> growth = message.Ints(HistoryTag::kGrowth);
  if (!message.Is(HistoryKind::kFirst) || cpus.size() != memory.size() ||
      growth.size() != memory.size()) {
    return Fail(Code::kInternal, "a forecast is damaged, or from a newer dsec");
  }
  History& history = *Named(name);
  history.complete = message.Int(HistoryTag::kComplete);
  history.largest = message.Int(HistoryTag::kLargest);
  for (size_t i = 0; i < memory.size(); ++i) {
    history.samples.push_back(
        {0, {memory[i], static_cast<double>(cpus[i]) / 1e6, static_cast<double>(growth[i]) / 1e6}});
  }
  Summarise(history);
  return {};
}

}  // namespace dsec::node
