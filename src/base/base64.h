#pragma once

#include <optional>
#include <string>
#include <string_view>

// How bytes that are not text travel in JSON.
namespace dsec {

std::string ToBase64(std::string_view bytes);
// Takes the standard alphabet with padding, and nothing else.
std::optional<std::string> FromBase64(std::string_view text);

}  // namespace dsec
