#include "api/e2b/routes.h"

#include <array>

#include "base/text.h"
#include "http/trace.h"

namespace dsec::e2b {
namespace {

std::string_view RouteOf(const http::Request& request, const Address& address) {
  constexpr auto kStarts = std::to_array<std::string_view>(
      {"/process.Process/Start", "/process.Process", "/filesystem.Filesystem", "/files", "/health",
       "/sandboxes", "/templates", "/snapshots"});
  if (address.kind == Address::Kind::kPort) return "port";
  if (address.kind == Address::Kind::kUpload) return "upload";
  if (!SandboxInPath(request).empty()) return "/sandboxes/{id}";
  std::string_view path = request.path;
  if (path.starts_with("/v2/") || path.starts_with("/v3/")) path.remove_prefix(3);
  for (const std::string_view start : kStarts) {
    if (IsWithin(path, start)) return start;
  }
  return "unknown";
}

}  // namespace

void NoteAddress(const http::Request& request, const Address& address) {
  http::Trace& trace = http::TraceOf(request);
  trace.dialect = "e2b";
  trace.route = RouteOf(request, address);
  if (!trace.sandbox.empty()) return;
  trace.sandbox =
      address.kind == Address::Kind::kControl ? SandboxInPath(request) : address.sandbox;
}

}  // namespace dsec::e2b
