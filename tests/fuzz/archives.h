#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

// Seeds that are tars, written by hand so that they stay small.
namespace dsec::fuzz {

std::string TarEntry(std::string_view path, char type, std::string content = "",
                     std::string_view link = "");
// Gives the next entry these "KEY=VALUE", each of 6 to 95 characters.
std::string PaxEntry(std::initializer_list<std::string> records);
// Fills in each header's checksum, or no change would get past it.
std::string WithChecksums(std::string tar);

std::string Gzipped(std::string text);

}  // namespace dsec::fuzz
