#include "api/e2b/watchers.h"

#include <fmt/format.h>

#include <array>

#include "api/e2b/filesystem.h"
#include "base/text.h"

namespace dsec::e2b {
namespace {

namespace json = boost::json;

Json DescribeChange(const FileEvent& event) {
  constexpr auto kTypes =
      std::to_array<std::string_view>({"EVENT_TYPE_CREATE", "EVENT_TYPE_WRITE", "EVENT_TYPE_REMOVE",
                                       "EVENT_TYPE_RENAME", "EVENT_TYPE_CHMOD"});
  return JsonObject()
      .Add("name", event.name)
      .Add("type", kTypes.at(static_cast<size_t>(event.kind)))
      .Finish();
}

Task<std::unique_ptr<FileEventSource>> BeginWatch(Rpc& rpc, const json::object& request) {
  for (const char* option : {"includeEntry", "allowNetworkMounts"}) {
    if (At(request, option) == true)
      co_return Fail(Code::kUnsupported, fmt::format("dsec does not support {}", option));
  }
  DSEC_CO_LET(const bool recursive, ValueAt<bool>(request, "recursive"));
  DSEC_CO_LET(const FileRef place, co_await PlaceAt(rpc, request, "path"));
  DSEC_CO_TRY(co_await CheckDirectory(rpc, place));
  co_return co_await rpc.sandboxes.Watch(rpc.Box(), place, recursive);
}

Task<> StreamChanges(Rpc& rpc, const json::object& request) {
  constexpr double kKeepAlive = 5;
  DSEC_CO_LET(const auto source, co_await BeginWatch(rpc, request));
  const Json nothing = JsonObject().Finish();
  DSEC_CO_TRY(co_await rpc.Send(JsonObject().Add("start", nothing).Finish()));
  while (!rpc.ClientGone()) {
    DSEC_CO_LET(const std::vector<FileEvent> events, co_await source->Next(kKeepAlive));
    if (events.empty())
      DSEC_CO_TRY(co_await rpc.Send(JsonObject().Add("keepalive", nothing).Finish()));
    for (const FileEvent& event : events) {
      DSEC_CO_TRY(
          co_await rpc.Send(JsonObject().Add("filesystem", DescribeChange(event)).Finish()));
    }
  }
  co_return Ok();
}

Task<> PollChanges(Rpc& rpc, FileEventSource& source) {
  constexpr double kOnTheirWay = 0.02;  // For the events of a change that has just been answered.
  constexpr size_t kMostAtOnce = 10'000;
  constexpr int kMostReads = 50;
  std::vector<Json> changes;
  for (int reads = 0; reads < kMostReads && changes.size() < kMostAtOnce; ++reads) {
    const Result<std::vector<FileEvent>> events = co_await source.Next(kOnTheirWay);
    if (!events && changes.empty()) co_return Fail(events.error());
    if (!events || events->empty()) break;  // The next poll gets the failure.
    for (const FileEvent& event : *events) changes.push_back(DescribeChange(event));
  }
  co_return co_await rpc.Send(JsonObject().Add("events", changes).Finish());
}

}  // namespace

Task<> Watchers::Create(Rpc& rpc, const json::object& request) {
  constexpr size_t kMostInASandbox = 64;
  constexpr size_t kMostInAll = 2048;  // Each holds a descriptor.
  DSEC_CO_LET(auto events, co_await BeginWatch(rpc, request));
  std::erase_if(watchers_, [&](const auto& named) { return node_.ProjectOf(named.first).empty(); });
  size_t count = 0;
  for (const auto& [sandbox, own] : watchers_) count += own.size();
  if (count >= kMostInAll)
    co_return Fail(Code::kOverloaded, fmt::format("the node has {} watchers", count));
  auto& own = watchers_[rpc.info.id];
  if (own.size() >= kMostInASandbox) {
    co_return Fail(Code::kLimitExceeded,
                   fmt::format("a sandbox has at most {} watchers", kMostInASandbox));
  }
  const std::string id = RandomHex(8);
  (own[id] = std::make_shared<Watcher>())->events = std::move(events);
  co_return co_await rpc.Send(JsonObject().Add("watcherId", id).Finish());
}

Task<> Watchers::Serve(Rpc& rpc, std::string_view method) {
  DSEC_CO_LET(const json::object request, co_await rpc.ReadRequest());
  if (method == "WatchDir") co_return co_await StreamChanges(rpc, request);
  if (method == "CreateWatcher") co_return co_await Create(rpc, request);
  DSEC_CO_LET(const auto id, ValueAt<std::string>(request, "watcherId"));
  const auto own = watchers_.find(rpc.info.id);
  if (own == watchers_.end() || !own->second.contains(id)) {
    co_return Fail(Code::kNotFound,
                   "there is no such watcher; watchers end when the server restarts");
  }
  const std::shared_ptr<Watcher> watcher = own->second[id];
  if (method == "RemoveWatcher") {
    own->second.erase(id);
    co_return co_await rpc.Send(JsonObject().Finish());
  }
  DSEC_CO_LET(const Gate::Pass turn, co_await watcher->reading.Enter(kForever));
  co_return co_await PollChanges(rpc, *watcher->events);
}

}  // namespace dsec::e2b
