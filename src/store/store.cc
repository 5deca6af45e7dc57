#include "store/store.h"

#include <array>
#include <chrono>
#include <future>
#include <thread>

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "store/entry.h"
#include "store/layout.h"
#include "store/parallel.h"

namespace dsec::store {
namespace {

constexpr std::string_view kNodeVersion = "dsec-node 1";
constexpr std::chrono::seconds kRejoinPatience(3);
constexpr std::chrono::seconds kLeavePatience(20);

// What a data directory remembers.
struct Membership {
  std::string node;
  std::string location;  // Of the store that it last joined.
};

// Starts with the host's name, so that an operator can tell whose pins are whose.
std::string NewNodeId() {
  std::array<char, 33> host{};
  gethostname(host.data(), host.size() - 1);
  std::string id;
  for (const char c : std::string_view(host.data())) {
    id += (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') ? c : '-';
  }
  return id + "-" + RandomHex(6);
}

Result<Membership> ReadMembership(const std::string& path) {
  const auto text = ReadFile(AT_FDCWD, path);
  if (!text && text.error().system_error == ENOENT) return Membership{NewNodeId(), ""};
  if (!text) return Fail(text.error());
  const auto lines = Split(*text, '\n');
  if (lines.size() < 4 || lines[0] != kNodeVersion || lines[1].empty()) {
    return UnknownFormat(Code::kInternal, path);
  }
  return Membership{std::string(lines[1]), std::string(lines[2])};
}

Result<> EndEarlierRuns(const Store& store) {
  for (const std::string area : {kHolds, kSweeps}) {
    DSEC_LET(const auto leases, ListAll(*store.objects, area));
    for (const Object& lease : leases) {
      if (lease.key.starts_with(area + store.node + ".") &&
          !lease.key.starts_with(area + store.run)) {
        DSEC_TRY(store.objects->Erase(lease.key));
      }
    }
  }
  return {};
}

// `if_absent` is why a store that is not there must not be made; empty to make it.
Result<> Enter(const Store& store, const std::string& if_absent) {
  ObjectStore& objects = *store.objects;
  DSEC_LET(auto format, objects.Get(kFormatKey, 1 << 20));
  if (!format) {
    if (!if_absent.empty()) return Fail(Code::kUnavailable, if_absent);
    DSEC_TRY(objects.Create());
    DSEC_LET(format, objects.Get(kFormatKey, 1 << 20));
  }
  if (format != kFormat) {
    return UnknownFormat(Code::kInternal, "the store " + objects.Location());
  }
  return EndEarlierRuns(store);
}

// On a thread that may be left behind, since a call on a dead mount never returns.
Result<> Within(std::chrono::seconds patience, const Store& store, std::function<Result<>()> work) {
  std::promise<Result<>> promise;
  auto result = promise.get_future();
  std::thread([work = std::move(work), promise = std::move(promise)]() mutable {
    promise.set_value(work());
  }).detach();
  if (result.wait_for(patience) == std::future_status::ready) return result.get();
  return Fail(Code::kUnavailable, "the store " + store.objects->Location() + " does not answer");
}

Result<> Rejoin(const Store& store, const std::string& if_absent) {
  auto entered = Within(kRejoinPatience, store, [=] { return Enter(store, if_absent); });
  if (entered || entered.error().code == Code::kInternal) return entered;
  log::Warning("store_unavailable", {{"error", entered.error().message}});
  return {};
}

Result<> RemoveRoots(const Store& store) {
  DSEC_LET(const auto pins, ListAll(*store.objects, kPins + store.node + "/"));
  DSEC_TRY(InParallel(pins.size(), [&](size_t at) { return store.objects->Erase(pins[at].key); }));
  return EndEarlierRuns(store);
}

}  // namespace

Result<Store> JoinStore(const StoreSettings& settings, const std::string& data_dir) {
  const std::string path = data_dir + "/node";
  DSEC_LET(const Membership member, ReadMembership(path));
  DSEC_LET(auto objects, OpenObjectStore(settings, data_dir));
  Store store{std::move(objects), member.node, member.node + "." + RandomHex(4),
              settings.read_mb_per_second};
  const std::string& location = store.objects->Location();
  if (member.location == location && !settings.location.empty()) {
    DSEC_TRY(Rejoin(store, "the store " + location + " is gone. Is it mounted? To make a new one " +
                               "there, remove " + path + " and restart"));
    return store;
  }
  DSEC_TRY(Enter(store, ""));
  if (member.location != location) {
    const std::string text = std::string(kNodeVersion) + "\n" + store.node + "\n" + location + "\n";
    DSEC_TRY(ReplaceFile(AT_FDCWD, path, text, 0600));
  }
  return store;
}

Result<> CheckSharedWith(const Store& store, const std::string& name,
                         const std::vector<std::string>& members) {
  return Within(kRejoinPatience, store, [=]() -> Result<> {
    for (const std::string& member : members) {
      DSEC_LET(const bool marked, store.objects->Exists(kMembers + member));
      if (marked) break;
      if (member != members.back()) continue;
      return Fail(Code::kInvalidArgument,
                  "the store " + store.objects->Location() +
                      " is not the cluster's: give every node the same --store");
    }
    return store.objects->Put(kMembers + name, "dsec-member 1\n");
  });
}

Result<> LeaveStore(const StoreSettings& settings, const std::string& data_dir) {
  DSEC_LET(const Membership member, ReadMembership(data_dir + "/node"));
  if (member.location.empty()) return {};
  // Without its settings, a bucket would be sought at the wrong endpoint.
  const bool is_folder = member.location.starts_with('/');
  const StoreSettings folder{.location = member.location};
  DSEC_LET(auto objects, OpenObjectStore(is_folder ? folder : settings, data_dir));
  if (objects->Location() != member.location) {
    return Fail(Code::kInvalidArgument, "the settings do not name its store, " + member.location);
  }
  const Store store{std::move(objects), member.node, member.node + "." + RandomHex(4)};
  return Within(kLeavePatience, store, [store] { return RemoveRoots(store); });
}

}  // namespace dsec::store
