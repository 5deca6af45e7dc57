#include "api/e2b/passing.h"

#include <fmt/format.h>

#include "base/text.h"
#include "cluster/protocol.h"
#include "http/proxy.h"

namespace dsec::e2b {
namespace {

bool IsOurHeader(std::string_view name) { return Lowercase(name).starts_with("dsec-"); }

bool StaysAtGateway(std::string_view name) {
  return IsOurHeader(name) || http::EqualIgnoringCase(name, "X-API-Key");
}

}  // namespace

std::string PassedHeaders(const http::Request& request, const Caller* caller) {
  std::string lines =
      fmt::format("X-Request-Id: {}\r\nDsec-Host: {}\r\n", request.id, request.Header("Host"));
  if (request.security != http::Security::kPlain) lines += "Dsec-Tls: true\r\n";
  if (caller != nullptr)
    lines += fmt::format("Dsec-Caller: {}\r\n", cluster::EncodeCaller(*caller));
  http::AddHeaders(lines, request, StaysAtGateway);
  return lines;
}

std::optional<Passed> Unwrap(const http::Request& request) {
  if (request.security != http::Security::kPeer || !request.path.starts_with(kPassedPath))
    return std::nullopt;
  Passed passed{request};
  passed.request.path.erase(0, kPassedPath.size());
  passed.request.security =
      request.Header("Dsec-Tls").empty() ? http::Security::kPlain : http::Security::kTls;
  std::erase_if(passed.request.headers, [](const auto& header) {
    return IsOurHeader(header.first) || http::EqualIgnoringCase(header.first, "Host");
  });
  passed.request.headers.emplace_back("Host", request.Header("Dsec-Host"));
  if (Result<Caller> caller = cluster::DecodeCaller(request.Header("Dsec-Caller")))
    passed.caller = std::move(*caller);
  return passed;
}

}  // namespace dsec::e2b
