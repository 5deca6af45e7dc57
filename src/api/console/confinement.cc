#include "api/console/confinement.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace dsec::console {
namespace {

// What a browser or a proxy would apply to more than this one response, or that would loosen the
// headers below. A server in a sandbox can send any of them.
bool SpeaksForOrigin(std::string_view name) {
  constexpr auto kStarts = std::to_array<std::string_view>(
      {"access-control-", "alt-svc", "clear-site-data", "content-security-policy", "expires", "nel",
       "refresh", "report-to", "reporting-endpoints", "service-worker-", "set-cookie",
       "strict-transport-security", "surrogate-", "use-as-dictionary", "x-accel-",
       "x-content-type-options"});
  const std::string lower = Lowercase(name);
  return lower.ends_with("cache-control") ||
         std::ranges::any_of(kStarts, [&](auto start) { return lower.starts_with(start); });
}

}  // namespace

void Confine(http::Pairs& headers) {
  std::erase_if(headers, [](const auto& header) { return SpeaksForOrigin(header.first); });
  headers.emplace_back("Content-Security-Policy",
                       "sandbox; default-src 'none'; frame-ancestors 'none'");
  headers.emplace_back("X-Content-Type-Options", "nosniff");
  headers.emplace_back("Cache-Control", "no-store");
}

}  // namespace dsec::console
