#include "target.h"

#include <sys/mman.h>

#include <algorithm>

#include "base/files.h"

namespace dsec::fuzz {

const std::vector<Target>& AllTargets() {
  static const std::vector<Target> kAll = [] {
    std::vector<Target> all;
    for (const auto group : {ApiTargets, BuildTargets, GradingTargets, GuestTargets, ImageTargets,
                             NetworkTargets, StoreTargets, TreeTargets}) {
      for (Target& target : group()) all.push_back(std::move(target));
    }
    return all;
  }();
  return kAll;
}

Pieces InPieces(std::string_view input) {
  const size_t size = 1 + (input.size() % 13) + (input.size() / 128);
  Pieces pieces;
  for (size_t at = 0; at < input.size(); at += size) pieces.push_back(input.substr(at, size));
  return pieces;
}

Pieces AtOnce(std::string_view input) { return input.empty() ? Pieces() : Pieces{input}; }

std::string_view TakeLine(std::string_view& input) {
  const std::string_view line = input.substr(0, input.find('\n'));
  input.remove_prefix(std::min(line.size() + 1, input.size()));
  return line;
}

std::string BigEndian(size_t number, int size) {
  std::string bytes;
  while (size-- > 0) bytes += static_cast<char>(number >> (8 * size));
  return bytes;
}

Fd FileWith(std::string_view bytes) {
  Fd file(memfd_create("fuzz", MFD_CLOEXEC));
  Require(file && WriteAll(file.Get(), bytes), "a file can be made in memory");
  return file;
}

}  // namespace dsec::fuzz
