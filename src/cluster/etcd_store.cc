#include "cluster/etcd_store.h"

#include <fmt/format.h>

#include <boost/json/parse.hpp>
#include <cmath>
#include <deque>

#include "base/base64.h"
#include "base/clock.h"
#include "base/json_writer.h"
#include "base/text.h"
#include "http/addresses.h"
#include "http/client.h"

namespace dsec {
namespace {

namespace json = boost::json;

constexpr double kEtcdPatience = 2;
constexpr double kLeasesOfHistory = 30;

// etcd leaves out the members that have their default values, and writes numbers as strings.
const json::value& MemberAt(const json::value& value, std::string_view pointer) {
  static const json::value kAbsent;
  json::error_code missing;
  const json::value* found = value.find_pointer(pointer, missing);
  return found != nullptr ? *found : kAbsent;
}

std::string TextAt(const json::value& value, std::string_view pointer) {
  const json::string* text = MemberAt(value, pointer).if_string();
  return text != nullptr ? std::string(*text) : "";
}

std::string BytesAt(const json::value& value, std::string_view pointer) {
  return FromBase64(TextAt(value, pointer)).value_or("");
}

// The first key past all that start with `prefix`.
std::string PastAll(std::string prefix) {
  ++prefix.back();
  return prefix;
}

// A key is "PREFIX/KIND/PROJECT NAME". No project has a space, which sorts before all that it has.
class EtcdStore : public StateStore {
 public:
  EtcdStore(std::deque<http::Client> members, const ClusterSettings& settings)
      : members_(std::move(members)),
        prefix_(settings.prefix),
        history_(kLeasesOfHistory * settings.lease_ttl) {}

  Task<std::optional<std::string>> Get(Key key) override {
    const Json request = About(key).Finish();
    DSEC_CO_LET(const json::value answer, co_await Ask("kv/range", request));
    if (MemberAt(answer, "/kvs/0").is_null()) co_return std::nullopt;
    co_return BytesAt(answer, "/kvs/0/value");
  }

  Task<> Put(Key key, std::string value, std::optional<double> keep_for) override {
    JsonObject fields = About(key);
    if (keep_for) {
      DSEC_CO_LET(const std::string lease, co_await Renew(PathOf(key), *keep_for));
      fields.Add("lease", lease);
    }
    const Json request = fields.Add("value", ToBase64(value)).Finish();
    DSEC_CO_LET(const json::value answer, co_await Ask("kv/put", request));
    if (keep_for) co_await Compact(TextAt(answer, "/header/revision"));
    co_return Ok();
  }

  Task<bool> Delete(Key key) override {
    const Json request = About(key).Finish();
    DSEC_CO_LET(const json::value answer, co_await Ask("kv/deleterange", request));
    co_return !TextAt(answer, "/deleted").empty();
  }

  Task<std::vector<Record>> List(std::string project, std::string kind) override {
    const std::string first = project.empty() ? FolderOf(kind) : PathOf({project, kind, ""});
    return Range(kind, first, PastAll(first), 0);
  }

  Task<std::vector<Record>> ListAfter(Key key, int limit) override {
    return Range(key.kind, PathOf(key) + '\0', PastAll(PathOf({key.project, key.kind, ""})), limit);
  }

  Task<bool> Apply(Change guard, std::vector<Change> changes) override {
    JsonObject test = About(guard.key);
    if (guard.value) test.Add("target", "VALUE").Add("value", ToBase64(*guard.value));
    if (!guard.value) test.Add("target", "CREATE").Add("create_revision", "0");
    std::vector<Json> steps;
    for (const auto& [key, value] : changes) {
      JsonObject step = About(key);
      if (value) step.Add("value", ToBase64(*value));
      steps.push_back(
          JsonObject().Add(value ? "request_put" : "request_delete_range", step.Finish()).Finish());
    }
    const std::vector<Json> tests(1, test.Add("result", "EQUAL").Finish());
    const Json request = JsonObject().Add("compare", tests).Add("success", steps).Finish();
    DSEC_CO_LET(const json::value answer, co_await Ask("kv/txn", request));
    co_return MemberAt(answer, "/succeeded") == json::value(true);
  }

 private:
  std::string FolderOf(const std::string& kind) const { return prefix_ + "/" + kind + "/"; }
  std::string PathOf(const Key& key) const {
    return FolderOf(key.kind) + key.project + " " + key.name;
  }
  JsonObject About(const Key& key) const {
    return std::move(JsonObject().Add("key", ToBase64(PathOf(key))));
  }

  Task<std::vector<Record>> Range(std::string kind, std::string first, std::string end, int limit) {
    const Json request = JsonObject()
                             .Add("key", ToBase64(first))
                             .Add("range_end", ToBase64(end))
                             .Add("limit", limit)
                             .Finish();
    DSEC_CO_LET(const json::value answer, co_await Ask("kv/range", request));
    std::vector<Record> records;
    const json::array* pairs = MemberAt(answer, "/kvs").if_array();
    for (size_t i = 0; pairs != nullptr && i < pairs->size(); ++i) {
      const std::string rest = BytesAt((*pairs)[i], "/key").erase(0, FolderOf(kind).size());
      const size_t space = rest.find(' ');
      records.push_back(
          {{rest.substr(0, space), kind, rest.substr(space + 1)}, BytesAt((*pairs)[i], "/value")});
    }
    co_return records;
  }

  Task<std::string> Renew(std::string path, double seconds) {
    if (const auto held = leases_.find(path); held != leases_.end()) {
      const Json request = JsonObject().Add("ID", held->second).Finish();
      DSEC_CO_LET(const json::value answer, co_await Ask("lease/keepalive", request));
      if (ParseInt(TextAt(answer, "/result/TTL")) > 0) co_return leases_[path];
    }
    const Json request = JsonObject().Add("TTL", std::llround(std::ceil(seconds))).Finish();
    DSEC_CO_LET(const json::value answer, co_await Ask("lease/grant", request));
    co_return leases_[path] = TextAt(answer, "/ID");
  }

  // Unless told to, etcd keeps every value that a key ever had, and renewals would fill it.
  boost::asio::awaitable<void> Compact(std::string revision) {
    if (SteadyTime() < next_compaction_) co_return;
    next_compaction_ = SteadyTime() + history_;
    const std::string earlier = std::exchange(noted_revision_, std::move(revision));
    if (earlier.empty()) co_return;
    const Json request = JsonObject().Add("revision", earlier).Finish();
    // It fails if another node has gone further.
    std::ignore = co_await AskMember(members_[favourite_], "kv/compaction", request);
  }

  Task<json::value> Ask(std::string_view operation, const Json& request) {
    const size_t first = favourite_;
    for (size_t tried = 1;; ++tried) {
      const size_t index = (first + tried - 1) % members_.size();
      Result<json::value> answer = co_await AskMember(members_[index], operation, request);
      if (answer || answer.error().code == Code::kLimitExceeded) co_return answer;
      if (favourite_ == index) favourite_ = (index + 1) % members_.size();
      if (tried < members_.size()) continue;
      co_return Fail(Code::kUnavailable,
                     fmt::format("etcd does not answer at {}: {}", members_[index].Address(),
                                 answer.error().message));
    }
  }

  static Task<json::value> AskMember(http::Client& member, std::string_view operation,
                                     const Json& request) {
    constexpr size_t kIdleConnections = 16;
    constexpr double kLongestIdle = 30;
    const http::Patience patience{kEtcdPatience};
    member.Trim(kIdleConnections, kLongestIdle);
    DSEC_CO_LET(const http::Client::Loan trip, co_await member.Connect(kEtcdPatience));
    std::string head = trip->Begin("POST", fmt::format("/v3/{}", operation));
    DSEC_CO_LET(const std::string text,
                co_await trip->Fetch(std::move(head), request.text, patience));
    json::error_code malformed;
    json::value answer = json::parse(text, malformed);
    const bool refused = malformed || !MemberAt(answer, "/error").is_null();
    if (trip->Head().status == 200 && !refused) co_return answer;
    const bool large = text.find("is too large") != std::string::npos ||
                       text.find("larger than max") != std::string::npos;
    if (large) co_return Fail(Code::kLimitExceeded, "that is more than etcd takes in one request");
    co_return Fail(Code::kUnavailable,
                   fmt::format("status {}: {:.200}", trip->Head().status, Trim(text)));
  }

  std::deque<http::Client> members_;
  std::string prefix_;
  double history_;
  double next_compaction_ = 0;
  std::string noted_revision_;
  size_t favourite_ = 0;
  std::map<std::string, std::string> leases_;  // By key.
};

}  // namespace

Result<std::string> EtcdAddress(std::string_view url) {
  std::string_view address = url.substr(std::min(url.find("//"), url.size()));
  address.remove_prefix(std::min<size_t>(2, address.size()));
  if (address.ends_with('/')) address.remove_suffix(1);
  const size_t colon = address.rfind(':');
  if ((url.starts_with("http://") || url.starts_with("https://")) && colon != 0 &&
      colon != std::string_view::npos && ParseInt(address.substr(colon + 1)) > 0 &&
      address.find_first_of("/@ \r\n") == std::string_view::npos) {
    return std::string(address);
  }
  return Fail(Code::kInvalidArgument,
              fmt::format("'{}' is not a URL like https://etcd.example.org:2379", url));
}

Result<std::unique_ptr<StateStore>> OpenEtcdStore(Loop& loop, const ClusterSettings& settings) {
  if (settings.etcd.empty()) {
    return Fail(Code::kInvalidArgument, "say where etcd is, with --etcd URL or cluster.etcd");
  }
  std::shared_ptr<const http::Tls> tls;
  std::deque<http::Client> members;
  for (const std::string& url : settings.etcd) {
    DSEC_LET(const std::string address, EtcdAddress(url));
    const bool secure = url.starts_with("https:");
    if (!secure && !(settings.etcd_ca + settings.etcd_cert).empty()) {
      return Fail(Code::kInvalidArgument,
                  "there are certificates for etcd, but " + url + " is not https");
    }
    if (secure && !tls) {
      DSEC_LET(tls,
               http::Tls::ForClient(settings.etcd_ca, {settings.etcd_cert, settings.etcd_key}));
    }
    members.emplace_back(loop,
                         http::Origin{address, secure ? tls : nullptr, http::HostOf(address)});
  }
  return std::make_unique<EtcdStore>(std::move(members), settings);
}

}  // namespace dsec
