#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <boost/json.hpp>

#include "cli/host_checks.h"
#include "cli/server_commands.h"

namespace dsec::cli {
namespace {

const char* WordFor(HostCheck::Status status) {
  constexpr std::array kNames = {"ok", "warning", "failed"};
  return kNames.at(static_cast<size_t>(status));
}

void PrintChecksAsJson(const std::vector<HostCheck>& findings, bool fit) {
  boost::json::array checks;
  for (const HostCheck& finding : findings) {
    checks.push_back({{"name", finding.name},
                      {"status", WordFor(finding.status)},
                      {"detail", finding.detail},
                      {"remedy", finding.remedy}});
  }
  fmt::print("{}\n", serialize(boost::json::object{{"ok", fit}, {"checks", checks}}));
}

void PrintChecks(const std::vector<HostCheck>& findings) {
  for (const HostCheck& finding : findings) {
    fmt::print("{:<8} {:<16} {}\n", WordFor(finding.status), finding.name, finding.detail);
    if (!finding.remedy.empty()) fmt::print("{:<25} to mend: {}\n", "", finding.remedy);
  }
}

}  // namespace

Result<> Doctor(const Settings& settings, bool json, bool try_kvm) {
  const std::vector<HostCheck> findings = CheckHost(settings, try_kvm);
  const bool fit =
      std::ranges::count(findings, HostCheck::Status::kFailed, &HostCheck::status) == 0;
  if (json) {
    PrintChecksAsJson(findings, fit);
  } else {
    PrintChecks(findings);
  }
  if (fit) return {};
  return Fail(Code::kHostUnsupported,
              "this host cannot run sandboxes until the failures are mended");
}

}  // namespace dsec::cli
