#pragma once

#include <string_view>

// The files completion.* of this folder.
namespace dsec {

std::string_view BashCompletion();
std::string_view ZshCompletion();
std::string_view FishCompletion();

}  // namespace dsec
