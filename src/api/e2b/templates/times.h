#pragma once

#include <optional>
#include <string>

// RFC 3339, and seconds since 1970.
namespace dsec::e2b {

std::string FormatTime(double seconds);
std::optional<double> ParseTime(const std::string& text);

}  // namespace dsec::e2b
