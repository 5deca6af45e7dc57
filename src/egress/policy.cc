#include "egress/policy.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/url/parse.hpp>

#include "base/base64.h"
#include "model/egress.h"

namespace dsec::egress {
namespace {

constexpr std::string_view kServicePrefix = "service:";
constexpr size_t kMostRules = 1000;

std::vector<Range> Ranges(std::initializer_list<std::string_view> texts) {
  std::vector<Range> ranges;
  for (const std::string_view text : texts) ranges.push_back(Range::Parse(text).value());
  return ranges;
}

template <typename Part>
bool AnyHolds(const std::vector<Range>& ranges, const Part& part) {
  return std::ranges::any_of(ranges, [&](const Range& range) { return range.Holds(part); });
}

// The last three are a cloud's host agent, and the tunnels by which IPv6 names an IPv4 address.
const std::vector<Range>& ClosedRanges() {
  static const auto kRanges =
      Ranges({"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16",
              "172.16.0.0/12", "192.0.0.0/24", "192.168.0.0/16", "198.18.0.0/15", "224.0.0.0/3",
              "168.63.129.16", "2001::/32", "2002::/16"});
  return kRanges;
}

bool IsLoopback(const Address& address) {
  static const auto kRanges = Ranges({"127.0.0.0/8", "0.0.0.0/8", "::/127"});
  return AnyHolds(kRanges, address);
}

bool IsApi(std::string_view service) { return service == kApiRule.substr(kServicePrefix.size()); }

Result<> CheckRule(const std::string& text, const Charter& charter) {
  if (text == kApiRule) {
    return Fail(Code::kPermissionDenied,
                fmt::format("\"{}\" leads to the server's API, and only a worker has it", text));
  }
  if (text.starts_with(kServicePrefix)) {
    if (charter.services.contains(text.substr(kServicePrefix.size()))) return {};
    std::string known;
    for (const auto& [name, service] : charter.services) {
      if (!IsApi(name)) known += " service:" + name;
    }
    return Fail(Code::kInvalidArgument,
                fmt::format("\"{:.100}\" is not in the server's settings, which have{}", text,
                            known.empty() ? " no service" : known));
  }
  DSEC_LET(const Rule rule, Rule::Parse(text));
  if (!rule.range) return {};
  const Range range = *rule.range;
  if (!range.first.IsFour()) {
    return Fail(Code::kUnsupported,
                fmt::format("\"{}\" is IPv6, which a sandbox reaches only by a host's name", text));
  }
  const auto overlaps = [&](const Rule& opened) {
    return opened.range && (opened.range->Holds(range) || range.Holds(*opened.range));
  };
  if (!AnyHolds(ClosedRanges(), range) || std::ranges::any_of(charter.open, overlaps)) return {};
  return Fail(Code::kPermissionDenied,
              fmt::format("\"{}\" is in a private or local range, which only the server's "
                          "network.open or a service can open",
                          text));
}

}  // namespace

bool IsPublic(const Address& address) {
  static const auto kGlobal = Ranges({"0.0.0.0/0", "2000::/3"});
  return AnyHolds(kGlobal, address) && !AnyHolds(ClosedRanges(), address);
}

Result<Proxy> Proxy::Parse(std::string_view url) {
  const auto parsed = boost::urls::parse_uri(url);
  const Failure bad = Fail(Code::kInvalidArgument, "is not http://[USER:PASSWORD@]HOST[:PORT]");
  if (!parsed || parsed->scheme_id() != boost::urls::scheme::http) return bad;
  const std::string place(parsed->encoded_host_and_port());
  const Result<Target> target = ParseTarget(parsed->has_port() ? place : place + ":80");
  if (!target) return bad;
  Proxy proxy{*target};
  if (parsed->has_userinfo())
    proxy.credentials = ToBase64(parsed->user() + ":" + parsed->password());
  return proxy;
}

Result<Rule> Charter::ParseOpening(std::string_view text) {
  DSEC_LET(Rule rule, Rule::Parse(text));
  if (rule.range) return rule;
  return Fail(
      Code::kInvalidArgument,
      fmt::format("\"{}\" is not an address or a CIDR range; a name needs a service", text));
}

Result<Charter> Charter::From(const NetworkSettings& network,
                              const std::map<std::string, NetworkService>& services,
                              int control_port) {
  Charter charter{.control_port = control_port,
                  .max_connections = network.max_connections,
                  .connect_timeout = network.connect_timeout};
  for (const std::string& text : network.open) {
    DSEC_LET(charter.open.emplace_back(), ParseOpening(text));
  }
  if (!network.proxy.empty()) {
    DSEC_LET(charter.proxy, Proxy::Parse(network.proxy));
  }
  for (const auto& [name, written] : services) {
    Service& service = charter.services[name];
    for (const std::string& text : written.hosts) {
      DSEC_LET(service.hosts.emplace_back(), Rule::Parse(text));
    }
    if (written.address.empty()) continue;
    DSEC_LET(service.address, ParseTarget(written.address));
  }
  return charter;
}

std::string_view Charter::Objection(const Endpoint& endpoint, bool by_service,
                                    const std::vector<Address>& own) const {
  const bool node = IsLoopback(endpoint.address) || std::ranges::count(own, endpoint.address) != 0;
  if (node && endpoint.port == control_port) return "it is the server's own API";
  if (by_service || (!node && IsPublic(endpoint.address))) return "";
  // Opening the range that the node lies in does not open the node.
  const auto opens = [&](const Rule& rule) {
    return rule.range && (!node || rule.range->bits == Range::kAllBits) &&
           rule.Matches({.address = endpoint.address, .port = endpoint.port});
  };
  if (std::ranges::any_of(open, opens)) return "";
  return node ? "it is the node itself" : "it is in a private or local range";
}

Result<> Policy::Check(const std::vector<std::string>& rules, const Charter& charter) {
  if (rules.size() > kMostRules) {
    return Fail(Code::kLimitExceeded, fmt::format("network has more than {} rules", kMostRules));
  }
  for (const std::string& text : rules) {
    if (const Result<> sound = CheckRule(text, charter); !sound)
      return Fail("network", sound.error());
  }
  return {};
}

Policy::Policy(const std::vector<std::string>& rules, std::shared_ptr<const Charter> charter)
    : charter_(std::move(charter)) {
  for (const auto& [name, service] : charter_->services) {
    if (std::ranges::count(rules, std::string(kServicePrefix) + name) == 0) continue;
    const Permit permit{.by_service = true, .instead = service.address, .to_api = IsApi(name)};
    for (const Rule& rule : service.hosts) rules_.emplace_back(rule, permit);
  }
  for (const std::string& text : rules) {
    if (text.starts_with(kServicePrefix)) continue;
    if (const Result<Rule> rule = Rule::Parse(text)) rules_.emplace_back(*rule, Permit());
  }
}

bool Policy::Knows(std::string_view name) const {
  return std::ranges::any_of(rules_,
                             [&](const auto& each) { return each.first.MatchesName(name); });
}

std::optional<Policy::Permit> Policy::PermitFor(const Target& target) const {
  for (const auto& [rule, permit] : rules_) {
    if (!rule.Matches(target)) continue;
    const bool one_host =
        rule.range ? rule.range->bits == Range::kAllBits : rule.host == target.name && !rule.any;
    return Permit{permit.by_service, permit.instead, one_host || permit.instead,
                  rule.low == rule.high || permit.instead, permit.to_api};
  }
  return std::nullopt;
}

}  // namespace dsec::egress
