#include "api/native/batch.h"

#include <fmt/format.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <numeric>

#include "api/native/fields.h"
#include "api/native/streamed.h"
#include "base/clock.h"
#include "base/fan_out.h"
#include "base/text.h"

namespace dsec::native {
namespace {

namespace json = boost::json;

constexpr int64_t kLargestBatch = 32768;
constexpr int64_t kLargestIndex = 1'000'000'000;

Result<std::vector<int64_t>> ConvertIndexes(const json::object& own) {
  std::optional<int64_t> count;
  int64_t first = 0;
  Fields fields(own);
  const json::value* listed =
      fields.Optional("count", count).Optional("first", first).Find("indexes");
  DSEC_TRY(fields.Finish());
  if (count.has_value() == (listed != nullptr) || (listed != nullptr && first != 0)) {
    return Fail(Code::kInvalidArgument, "a batch takes count, and perhaps first; or else indexes");
  }
  if (listed != nullptr && !listed->is_array())
    return WrongType("indexes", "an array of numbers", *listed);
  const int64_t size = count ? *count : std::ssize(listed->get_array());
  if (size < 1 || size > kLargestBatch) {
    return Fail(size < 1 ? Code::kInvalidArgument : Code::kLimitExceeded,
                fmt::format("a batch has 1 to {} sandboxes", kLargestBatch));
  }
  std::vector<int64_t> indexes(size);
  std::iota(indexes.begin(), indexes.end(), std::min(first, kLargestIndex + 1));
  for (size_t i = 0; i < indexes.size(); ++i) {
    if (listed != nullptr) DSEC_TRY(Convert(listed->get_array()[i], "indexes", indexes[i]));
    if (indexes[i] >= 0 && indexes[i] <= kLargestIndex) continue;
    return Fail(Code::kInvalidArgument, "a batch's indexes are from 0 to 1e9");
  }
  return indexes;
}

class Batch {
 public:
  Batch(Call& call, const BatchWork& work) : call_(call), work_(work) {}

  Task<Json> Run(Feed& feed) {
    DSEC_CO_LET(json::object object, co_await ReadObject(call_.Body()));
    DSEC_CO_TRY(Take(std::move(object)));
    const IndexedWork each = [&](size_t place) {
      return undo_ ? Undo(feed, indexes_[place]) : Make(feed, indexes_[place]);
    };
    // Each create under way has its own copies of the request.
    constexpr int64_t kMostCopied = 16 << 20;
    const auto at_once =
        static_cast<int>(std::clamp<int64_t>(kMostCopied / std::ssize(json_), 1, work_.at_once));
    DSEC_CO_TRY(co_await FanOut(call_.GetLoop(), indexes_.size(), at_once, each));
    co_return ResultLine().Finish();
  }

 private:
  Result<> Take(json::object object) {
    if (const json::value* undo = object.if_contains("undo"); undo != nullptr && !undo->is_null()) {
      DSEC_TRY(Convert(*undo, "undo", undo_));
    }
    object.erase("undo");
    json::object own;
    for (const std::string_view name : {"count", "first", "indexes"}) {
      if (json::value* value = object.if_contains(name)) own[name] = std::move(*value);
      object.erase(name);
    }
    DSEC_LET(indexes_, ConvertIndexes(own));
    DSEC_LET(spec_, ConvertSandboxSpec(object));
    if (spec_.op_id.empty()) spec_.op_id = RandomHex(16);
    json_ = json::serialize(object);
    return {};
  }

  SandboxSpec SpecOf(int64_t index) const {
    SandboxSpec spec = spec_;
    spec.op_id += fmt::format("-{}", index);
    return spec;
  }

  bool IsWanted() const { return !failed_ && !call_.ClientGone(); }

  // Once the rate has been met, starts go one by one at that rate.
  Task<> AwaitTurn() {
    DSEC_CO_LET(const Gate::Pass turn, co_await pace_.Enter(kForever));
    constexpr double kLongestSleep = 1;
    while (IsWanted() && SteadyTime() < next_start_) {
      co_await Sleep(std::min(next_start_ - SteadyTime(), kLongestSleep));
    }
    next_start_ = SteadyTime() + std::min(1 / work_.rate, 1e6);
    co_return Ok();
  }

  Task<bool> Make(Feed& feed, int64_t index) {
    constexpr double kShortestRetry = 0.01;
    const SandboxSpec spec = SpecOf(index);
    while (true) {
      if (next_start_ > 0) DSEC_CO_TRY(co_await AwaitTurn());
      if (!IsWanted()) co_return false;
      const Result<Json> made = co_await work_.create(spec, json_);
      if (made || made.error().code != Code::kRateLimited) {
        failed_ |= !made && made.error().code != Code::kUnavailable;
        co_await feed.Send(LineFor(index, made));
        co_return true;
      }
      next_start_ = std::max(next_start_, SteadyTime() + kShortestRetry);
    }
  }

  Task<bool> Undo(Feed& feed, int64_t index) {
    constexpr std::string_view kAbsent = "the batch has been undone";
    SandboxSpec spec = SpecOf(index);
    spec.clearance = Fail(Code::kConflict, std::string(kAbsent));
    Result<Json> found = co_await work_.create(spec, json_);
    if (found) {
      const std::string id(json::parse(found->text).at("id").as_string());
      const Result<> stopped = co_await work_.stop(id);
      if (!stopped) found = Fail(stopped.error());
    }
    if (!found && found.error().message != kAbsent) co_await feed.Send(LineFor(index, found));
    co_return true;
  }

  Json LineFor(int64_t index, const Result<Json>& made) const {
    JsonObject line;
    line.Add("type", "sandbox").Add("index", index);
    return (made ? line.Add("sandbox", *made) : line.Add("error", call_.Report(made.error())))
        .Finish();
  }

  Call& call_;
  const BatchWork& work_;
  SandboxSpec spec_;
  std::string json_;
  std::vector<int64_t> indexes_;
  bool undo_ = false;
  bool failed_ = false;
  Gate pace_{"a turn in the batch", 1, INT64_MAX};
  double next_start_ = 0;
};

}  // namespace

Task<> ServeBatch(Call& call, const BatchWork& work) {
  Batch batch(call, work);
  const LongWork run = [&batch](Feed& feed) { return batch.Run(feed); };
  co_return co_await ServeLines(call, run);
}

}  // namespace dsec::native
