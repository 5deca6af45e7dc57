#include "api/e2b/address.h"

#include <algorithm>
#include <array>

#include "api/e2b/templates/templates.h"
#include "base/text.h"
#include "model/local_node.h"

namespace dsec::e2b {
namespace {

bool IsSandboxId(std::string_view text) {
  constexpr size_t kSize = 31;
  return text.size() == kSize && text[0] == 'n' &&
         text.find_first_not_of("0123456789abcdef", 1) == std::string_view::npos;
}

int PortIn(std::string_view text) {
  const int64_t port = ParseInt(text).value_or(0);
  return port > 0 && port <= UINT16_MAX ? static_cast<int>(port) : 0;
}

bool IsEnvdPath(std::string_view path) {
  return path == "/health" || path == "/files" || path.starts_with("/process.Process/") ||
         path.starts_with("/filesystem.Filesystem/");
}

bool IsControlPath(std::string_view path) {
  constexpr auto kTops =
      std::to_array<std::string_view>({"/sandboxes", "/v2", "/v3", "/templates", "/snapshots",
                                       "/default-templates", "/volumes", "/secrets", "/unstable"});
  return std::ranges::any_of(kTops, [&](std::string_view top) { return IsWithin(path, top); });
}

std::string_view WithoutVersion(std::string_view path) {
  return path.starts_with("/v2/") ? path.substr(3) : path;
}

}  // namespace

Address AddressOf(const http::Request& request) {
  using enum Address::Kind;
  // First, so that no page from a sandbox's host name reaches anything else.
  const std::string_view host = request.Header("Host");
  const std::string_view label = host.substr(0, host.find_first_of(".:"));
  if (const size_t dash = label.find('-');
      dash != std::string_view::npos && IsSandboxId(label.substr(dash + 1))) {
    const int port = PortIn(label.substr(0, dash));
    return {port == kEnvdPort ? kEnvd : kPort, std::string(label.substr(dash + 1)), "", port, true};
  }
  const std::string_view token = request.Header("X-Access-Token");
  std::string sandbox(request.Header("E2b-Sandbox-Id"));
  if (sandbox.empty() && IsSandboxId(token.substr(0, token.find('.'))))
    sandbox = token.substr(0, token.find('.'));
  const std::string_view port = request.Header("E2b-Sandbox-Port");
  if (!sandbox.empty() && !port.empty() && PortIn(port) != kEnvdPort)
    return {kPort, sandbox, "", PortIn(port)};
  const std::string_view path = request.path;
  if (IsEnvdPath(path)) return {kEnvd, sandbox};
  if (path.starts_with(kUploadPath)) {
    return {kUpload, "", std::string(path.substr(kUploadPath.size(), kNodeNameSize))};
  }
  return {IsControlPath(path) ? kControl : kOther};
}

bool IsCreate(const http::Request& request) {
  return request.method == "POST" && WithoutVersion(request.path) == "/sandboxes";
}

bool IsListing(const http::Request& request) {
  return request.method == "GET" && WithoutVersion(request.path) == "/sandboxes";
}

std::string SandboxInPath(const http::Request& request) {
  const std::vector<std::string_view> parts = Split(WithoutVersion(request.path), '/');
  return parts.size() > 2 && parts[1] == "sandboxes" ? std::string(parts[2]) : "";
}

}  // namespace dsec::e2b
