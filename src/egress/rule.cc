#include "egress/rule.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"

namespace dsec::egress {
namespace {

constexpr size_t kLongestName = 253;
constexpr size_t kLongestLabel = 63;

bool IsLabel(std::string_view label) {
  return !label.empty() && label.size() <= kLongestLabel &&
         label.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") == std::string::npos;
}

Failure Malformed(std::string_view text, std::string_view why) {
  return Fail(Code::kInvalidArgument, fmt::format("\"{:.100}\" {}", text, why));
}

// Takes what follows the host off `text`. An IPv6 address needs brackets if ports follow.
std::optional<std::string_view> TakePorts(std::string_view& text) {
  const size_t colon = text.rfind(':');
  std::optional<std::string_view> ports;
  if (colon != std::string_view::npos && (text.find(':') == colon || text[colon - 1] == ']')) {
    ports = text.substr(colon + 1);
    text = text.substr(0, colon);
  }
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  return ports;
}

int PortIn(std::string_view text) {
  const int64_t port = ParseInt(text).value_or(0);
  return port >= 1 && port <= UINT16_MAX ? static_cast<int>(port) : 0;
}

}  // namespace

std::string HostName(std::string_view text) {
  std::string name = Lowercase(text.substr(0, text.size() - text.ends_with('.')));
  const std::vector<std::string_view> labels = Split(name, '.');
  if (name.size() > kLongestName || !std::ranges::all_of(labels, IsLabel)) return "";
  // A resolver would read "10.1" and "0x7f000001" as addresses.
  const bool numeric = labels.back().find_first_not_of("0123456789") == std::string::npos ||
                       labels.back().starts_with("0x");
  return numeric ? "" : name;
}

Result<Target> ParseTarget(std::string_view text) {
  std::string_view host = text;
  const int port = PortIn(TakePorts(host).value_or(""));
  const std::optional<Address> address = Address::Parse(host);
  Target target{HostName(host), address.value_or(Address()), port};
  if (port == 0 || (!address && target.name.empty())) return Malformed(text, "is not HOST:PORT");
  return target;
}

Result<Rule> Rule::Parse(std::string_view text) {
  if (text.find("://") != std::string_view::npos) {
    return Malformed(text, "is a URL; give only its host, and perhaps :PORT");
  }
  Rule rule;
  std::string_view host = text;
  if (const auto ports = TakePorts(host)) {
    const size_t dash = ports->find('-');
    rule.low = PortIn(ports->substr(0, dash));
    rule.high = dash == std::string_view::npos ? rule.low : PortIn(ports->substr(dash + 1));
    if (rule.low == 0 || rule.high < rule.low) {
      return Malformed(text, "does not end in a port from 1 to 65535, or in LOW-HIGH");
    }
  }
  rule.any = host == "*";
  rule.range = Range::Parse(host);
  if (rule.any || rule.range) return rule;
  const bool suffix = host.starts_with("*.");
  rule.host = HostName(host.substr(suffix ? 2 : 0));
  if (rule.host.empty()) {
    return Malformed(text,
                     "is not a host name (ASCII, up to 253 characters and 63 between dots), "
                     "*.SUFFIX, an address, a CIDR range or *");
  }
  if (suffix) rule.host.insert(rule.host.begin(), '.');
  return rule;
}

bool Rule::MatchesName(std::string_view name) const {
  return any || (host.starts_with('.') ? name.ends_with(host) : name == host);
}

bool Rule::Matches(const Target& target) const {
  if (target.port < low || target.port > high) return false;
  if (!target.name.empty()) return MatchesName(target.name);
  return any || (range && range->Holds(target.address));
}

}  // namespace dsec::egress
