#include "api/e2b/templates/times.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ctime>

namespace dsec::e2b {

std::string FormatTime(double seconds) {
  constexpr double kEndOfYear9999 = 253402300799;
  constexpr int64_t kMicro = 1'000'000;
  // A file may claim any time at all.
  const int64_t micros = std::llround(std::clamp(seconds, 0.0, kEndOfYear9999) * kMicro);
  const time_t whole = micros / kMicro;
  tm parts{};
  gmtime_r(&whole, &parts);
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:06}Z", parts.tm_year + 1900,
                     parts.tm_mon + 1, parts.tm_mday, parts.tm_hour, parts.tm_min, parts.tm_sec,
                     micros % kMicro);
}

std::optional<double> ParseTime(const std::string& text) {
  tm parts{};
  const char* rest = strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  if (rest == nullptr) return std::nullopt;
  double fraction = 0;
  if (*rest == '.') {
    double worth = 1;
    for (++rest; *rest >= '0' && *rest <= '9'; ++rest) fraction += (worth /= 10) * (*rest - '0');
  }
  tm zone{};
  rest = strptime(rest, "%z", &zone);
  if (rest == nullptr || *rest != '\0') return std::nullopt;
  return static_cast<double>(timegm(&parts) - zone.tm_gmtoff) + fraction;
}

}  // namespace dsec::e2b
